"""Makes the commands read their arguments as kubectl does, and gives them plain help."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from worker.errors import UserError
from worker.kube_flags import KUBE_FLAGS, KubeFlags

# A subcommand's flags that kubectl also takes before the subcommand.
_MOVABLE = re.compile(r"(--output|--namespace|-o|-n)|(--output=|--namespace=|-o|-n).+")
_ROOT_FLAGS = re.compile(r"(--kubeconfig|--context)(=.*)?")


def _remember(ctx: typer.Context, param: typer.CallbackParam, value: str | None) -> None:
    if value == "" and not ctx.resilient_parsing:
        # As from an unset shell variable. It must not turn into whichever cluster is current.
        raise UserError(f"the value of --{param.name} is empty; give one, or leave the flag out")
    if value:
        ctx.meta[str(param.name)] = value


KubeconfigOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", callback=_remember, expose_value=False, help="Defaults to KUBECONFIG, then ~/.kube/config."
    ),
]
ContextOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", callback=_remember, expose_value=False, help="The kubeconfig's context, if not the current one."
    ),
]
_flags = typer.Typer(add_completion=False)


@_flags.command()
def _declare_flags(kubeconfig: KubeconfigOption = None, context: ContextOption = None) -> None:
    """Never runs. Typer makes options only from a function's signature."""


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        switches = {name for each in self.params if getattr(each, "is_flag", False) for name in each.opts}
        valued = {name for each in self.params for name in each.opts if name.startswith("-")} - switches
        words: list[str] = []
        is_value = False
        for word in args:
            name, equals, value = word.partition("=")
            if equals and not is_value and name in valued:
                words += [name, value]
            elif not is_value and name in switches and value in ("true", "false"):
                words += [name] if value == "true" else []
            else:
                words.append(word)
            is_value = not is_value and word in valued
        return super().parse_args(ctx, words)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(str(each.metavar) for each in self.params if isinstance(each, TyperArgument)), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(each.metavar, each.help or "") for each in self.params if isinstance(each, TyperArgument)]
        _section(formatter, "Arguments", arguments)
        _section(formatter, "Options", _options(self, ctx))


class ClusterCommand(Command):
    """A command that may connect to Kubernetes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += typer.main.get_command(_flags).params

    def invoke(self, ctx: Any) -> Any:
        before = KUBE_FLAGS.set(KubeFlags(ctx.meta.get("kubeconfig"), ctx.meta.get("context")))
        try:
            return super().invoke(ctx)
        finally:
            KUBE_FLAGS.reset(before)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        rest, own, moved = list(args), [], []
        while rest and (found := _ROOT_FLAGS.fullmatch(rest[0]) or _MOVABLE.fullmatch(rest[0])):
            count = 2 if found[0] == found[1] else 1
            if found.re is _ROOT_FLAGS:
                own += rest[:count]
            else:
                moved += rest[:count]
            del rest[:count]
        if rest[:1] == ["help"]:
            rest = [*rest[1:], "--help"]
        return super().parse_args(ctx, [*own, *rest[:1], *moved, *rest[1:]])

    def format_options(self, ctx: Any, formatter: Any) -> None:
        summaries = [(name, " ".join((each.help or "").split()).split(". ")[0]) for name, each in self.commands.items()]
        _section(formatter, "Commands", [(name, f"{summary.removesuffix('.')}.") for name, summary in summaries])
        _section(formatter, "Options", _options(self, ctx))


def one_target(words: list[str]) -> str:
    """Returns `KIND/NAME`, whether it was given as one word or as two."""
    if len(words) > 2 or (len(words) == 2 and "/" in "".join(words)):
        raise UserError(f"{' '.join(words)!r} is not one object; write KIND/NAME or KIND NAME")
    return "/".join(words)


def _options(command: TyperCommand | TyperGroup, ctx: Any) -> list[tuple[str, str]]:
    """Returns the options' help without Python's types and ranges, such as `<int range>` and `[x>=0]`."""
    rows = []
    for option in command.get_params(ctx):
        if not isinstance(option, TyperArgument) and (record := option.get_help_record(ctx)):
            names = re.sub(r"<(.*)>", lambda found: found[1] if "|" in found[1] else "VALUE", record[0])
            text = re.sub(r"(; )?x>=[\d.]+(; )?", "", record[1]).removesuffix("[]")
            rows.append((names, " ".join(re.sub(r"default: \((.*)\)", r"default: \1", text).split())))
    return rows


def _section(formatter: Any, title: str, rows: list[Any]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows, col_max=26)
