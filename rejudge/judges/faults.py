"""What can be known to be wrong with a judge before it runs."""

from collections.abc import Iterator

from rejudge.errors import suggest
from rejudge.judges import python_source
from rejudge.judges.builtins import Query, builtin_named, builtin_names
from rejudge.judges.model.rubric import MODEL_BUILTINS
from rejudge.schemas.suite import Judge
from rejudge.yaml_file import Place


def faults_of(judge: Judge) -> Iterator[tuple[Place, str, int | None]]:
    for key, source, compiled in (
        ("if", judge.condition, python_source.compile_condition),
        ("pass_if", judge.pass_if, python_source.compile_condition),
        ("check", judge.check, python_source.compile_check),
    ):
        try:
            if source is not None:
                compiled(source)
        except (SyntaxError, ValueError) as error:
            yield [key], f"`{key}` is not valid Python: {error.args[0]}.", getattr(error, "lineno", None)
    if judge.kind == "module" and not judge.function:
        yield ["module"], "`module` needs `function`, the name of the function to call.", None
    if judge.pass_if and not judge.reply_schema:
        yield ["pass_if"], "`pass_if` needs `schema`, the shape of the reply that it looks at.", None
    if judge.reply_schema and judge.samples > 1 and not judge.pass_if:
        yield ["samples"], "votes on a `schema` need `pass_if`, which makes a yes or no of each reply.", None
    if judge.builtin:
        name = judge.builtin_name
        builtin = Query("", "", MODEL_BUILTINS[name].arguments) if name in MODEL_BUILTINS else builtin_named(name)
        if builtin:
            yield from ((["arguments", key], fault, None) for key, fault in builtin.faults(judge.arguments))
        else:
            hint = suggest(name, [*builtin_names(), *MODEL_BUILTINS])
            yield ["builtin"], f"unknown builtin '{judge.builtin}'. {hint}", None
