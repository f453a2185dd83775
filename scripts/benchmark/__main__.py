"""The entry point of all benchmarks."""

import sys
from pkgutil import resolve_name

import typer

from conll_ner.runtime.errors import UserError

COMMANDS = {
    "peers": "peers.command:compare_peers",
    "pipelines": "pipelines:time_pipelines",
    "corpus": "corpus:time_corpus_commands",
    "answers": "prompts:score_answerer",
    "open-types": "prompts:score_open_types",
    "open-ner": "prompts:time_open_ner",
    "zero-shot": "prompts:time_prompts",
    "command": "commands:time_commands",
    "server": "server:time_server",
    "soak": "server:soak_server",
    "ray": "commands:time_ray",
    "real-text": "real_text:score_real_text",
    "long-text": "real_text:time_long_text",
    "import": "imported:compare_import",
    "accuracy": "accuracy:score_recipes",
    "web": "web.command:compare_web_pipelines",
    "suspects": "suspects:score_suspects",
    "suggestions": "suggestions:simulate_suggestions",
}

if __name__ == "__main__":
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Measure speed or accuracy, and print Markdown tables.")(lambda: None)
    # Other commands' imports would add to the peak memory, and some require torch.
    for name in COMMANDS.keys() & sys.argv[1:2] or COMMANDS:
        app.command(name)(resolve_name(f"{__package__}.{COMMANDS[name]}"))
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
