"""Train a model. Run again, it resumes."""

from argparse import ArgumentParser
from typing import Any

from .common.shared import add_data_flags, add_device_flag, add_features_flag, add_set_flag, is_main_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--recipe", help="a bundled recipe or a YAML file (default: boficap-small, or finetune with --from-model)"
    )
    parser.add_argument("--data", default=[], action="extend", nargs="+", help="a data set; give several to mix them")
    parser.add_argument("--texts", default=[], action="extend", nargs="+", help="tables of captions without photos")
    parser.add_argument("--photos", help="a table of photos with labels or none, or a folder with train.tsv")
    parser.add_argument("--judged", metavar="TABLE", help="drafts with their false words marked, to fit trust to")
    parser.add_argument(
        "--output", required=True, metavar="DIR", help="ends as a model folder with the best checkpoint"
    )
    add_set_flag(parser)
    parser.add_argument("--from-model", metavar="MODEL", help="fine-tune this bundled model, folder or Hub id")
    parser.add_argument("--push-to-hub", metavar="REPO", help="then upload the model, as `push` does")
    add_data_flags(parser)
    add_features_flag(parser)
    add_device_flag(parser)


def run(recipe: str | None, settings: list[str], **arguments: Any) -> None:
    from ..training import train
    from ..training.recipe import read_overrides

    recipe = recipe or ("finetune" if arguments["from_model"] else "boficap-small")
    folder = train(recipe, overrides=read_overrides(settings), **arguments)
    if is_main_process():
        print(folder)
