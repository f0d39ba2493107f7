"""`thermaflow submit`"""

import argparse

from thermaflow.cli.arguments import add_retry
from thermaflow.cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("campaign", metavar="CAMPAIGN.yaml")
    parser.add_argument("--launchpad", required=True, metavar="FILE")
    parser.add_argument("--store", required=True, metavar="FILE", help="a MongoDB store file")
    parser.add_argument(
        "--recover",
        action="store_true",
        help="after a crash: withdraw this campaign's unfinished jobs and submit what is missing",
    )
    add_retry(parser)


def run(args: argparse.Namespace) -> int:
    from thermaflow.api import submit

    sent = submit(args.campaign, args.launchpad, args.store, args.retry_failed, args.recover)
    if args.json:
        print_json(sent)
    elif sent["unfinished"]:
        print(
            f"Nothing submitted: {sent['unfinished']} jobs of this campaign are still on the "
            "launchpad. If their workers have died, add --recover."
        )
    elif sent["jobs"]:
        print(f"Submitted {sent['jobs']} jobs in {sent['workflows']} workflow(s).")
    else:
        print("Nothing submitted: the store has every result.")
    return 0
