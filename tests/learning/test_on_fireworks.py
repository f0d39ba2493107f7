from ase.build import bulk
from helpers import write_yaml
from production.test_fireworks import assert_equals_local_run, drain, mocked  # noqa: F401

import thermaflow as tf


def test_live_kriging_over_bare_formulas_gives_the_local_result(mocked, tmp_path):  # noqa: F811
    content = {
        "materials": ["Al", "Cu", "Ni", "Ag", "Au", "Al7Ni11"],
        "engine": "emt",
        "properties": ["bulk_modulus", "cohesive_energy"],
        "structure_search": {"folder": "cells"},
        "learning": [{"method": "kriging", "target": "bulk_modulus", "start": 3, "budget": 6}],
    }
    (tmp_path / "cells").mkdir()
    for metal in content["materials"][:5]:
        for kind, size in (("fcc", 3.9), ("bcc", 3.1)):
            bulk(metal, kind, a=size).write(tmp_path / "cells" / f"{metal}-{kind}.vasp")
    campaign = write_yaml(tmp_path / "campaign.yaml", content)
    tf.submit(campaign, *mocked)
    drain(*mocked)
    assert_equals_local_run(tmp_path, mocked[1])
    [found] = tf.learning_results(mocked[1])
    assert found["best"]["value"] == max(row["bulk_modulus"] or 0 for row in tf.results(mocked[1]))
    assert [each["name"] for each in found["left_out"]] == ["Al7Ni11"]
    assert tf.submit(campaign, *mocked)["jobs"] == 0
