"""The one model client. Provider, schema and price libraries load only when a call is made or priced."""

from rejudge.llm.client import Client
from rejudge.llm.questions import Estimate, Image, Question, Reply, Settings
from rejudge.llm.routes import resolve_model

__all__ = ["Client", "Estimate", "Image", "Question", "Reply", "Settings", "resolve_model"]
