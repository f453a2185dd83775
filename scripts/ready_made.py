"""Rebuilds a ready-made pipeline with `conll-ner distill`. An interrupted build resumes.

docs/development.md lists the files of the data directory.
"""

import argparse
import sys
from pathlib import Path

from ready import conll, web

from conll_ner.catalog import CATALOG
from conll_ner.runtime.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CATALOG)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("work_directory", type=Path)
    arguments, overrides = parser.parse_known_args()  # the others go to `distill`
    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    directories = arguments.data_directory.resolve(), arguments.work_directory.resolve()
    try:
        if arguments.name in web.STUDENTS:
            web.build_pipeline(arguments.name, *directories, overrides)
        else:
            conll.build_pipeline(*directories, overrides)
    except UserError as error:
        sys.exit(f"Error: {error}")
    print(f"Installed {arguments.name} in {CATALOG[arguments.name].directory}")


if __name__ == "__main__":
    main()
