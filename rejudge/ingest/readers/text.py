"""A log of plain text, from a runner that prints no trace. The text is the agent's answer."""

from rejudge.ingest.readers import Reader, Trace
from rejudge.ingest.records import text_of
from rejudge.ingest.session import Session


def read(trace: Trace) -> list[Session]:
    session = Session(records_tools=False)
    if (text := text_of(trace.data)).strip():
        session.add_event("message", "assistant", text)
    else:
        session.failure_code = "empty_trace"
    return [session]


# Anything would pass for text, so only a file's place can choose this reader.
READER = Reader("text", 1, lambda record: False, read)
