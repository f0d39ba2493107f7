import json

import pytest

from thermaflow.cli.main import main


@pytest.fixture
def kappa(capsys):
    def run(*words):
        assert main(["kappa", *map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        assert main(["kappa", *map(str, words)]) == 2
        return capsys.readouterr().err

    return run
