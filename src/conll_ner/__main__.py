"""`python -m conll_ner`, which the steps of project.yml run."""

from .cli.main import main

main()
