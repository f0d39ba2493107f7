"""How often the lowest energy puts the same element on 4c as Tranås et al. do."""

from tempfile import TemporaryDirectory

from family import published

from thermaflow import api
from thermaflow.studies.half_heusler.sites import site_name, sites_of


def main() -> None:
    candidates = {"names": list(published()), "site": "energy"}
    with TemporaryDirectory() as folder:
        rows = api.run({"half_heuslers": candidates, "properties": "relaxation"}, folder).rows
    found = {row["name"]: site_name(row) for row in rows}
    wrong = {k: v for k, v in found.items() if v is None or sites_of(k)[1] != sites_of(v)[1]}
    print(f"{len(found) - len(wrong)} of {len(found)} agree.")
    for name, ours in wrong.items():
        print(f"{name} came out as {ours}")


if __name__ == "__main__":
    main()
