"""endcap audit"""

from typing import TYPE_CHECKING, Annotated

import typer

from endcap.cli.flags import Count, ShopFolder
from endcap.cli.output import AsJson, note, print_json, print_table, say
from endcap.cli.reports import By, Report, check_report

if TYPE_CHECKING:
    from endcap.evaluation.fairness.results import Audit


def audit(
    folder: ShopFolder,
    by: By = None,
    placement: Annotated[str, typer.Option(metavar="NAME", help="A placement with personal lists.")] = "home",
    n: Count = 10,
    min_group: Annotated[int, typer.Option(metavar="N", help="Smaller groups are not shown.")] = 20,
    report: Report = None,
    as_json: AsJson = False,
) -> None:
    """Check whether some groups of customers get less accurate, more expensive or narrower lists."""
    from endcap.evaluation.fairness import audit as auditing
    from endcap.shop.shop import Shop

    check_report(report)
    found = auditing.audit(Shop(folder).engine, by or (), placement=placement, k=n, min_group=min_group)
    if as_json:
        print_json(found.to_dict())
    else:
        show_audit(found)
    if report:
        report.write_text(found.to_html(), encoding="utf-8")
        note(f"Wrote {report}")


def show_audit(found: "Audit") -> None:
    from endcap.evaluation.report.audit_tables import audit_tables, conclusions

    for table in audit_tables(found):
        print_table(*table)
    say("\n".join(conclusions(found)))
