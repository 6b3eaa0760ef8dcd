import pytest
from typer.testing import CliRunner

from dubito.cli.app import app


@pytest.fixture
def dubito(tmp_path, monkeypatch, houses, regressor, classifier):
    """Run the command in a folder with houses.csv, price.dubito and band.dubito."""
    monkeypatch.chdir(tmp_path)
    inputs, price = houses
    inputs.assign(price=price, band=classifier.predict(inputs)).to_csv("houses.csv", index=False)
    regressor.save("price.dubito")
    classifier.save("band.dubito")

    def run(line, code=0, **options):
        result = CliRunner().invoke(app, line, catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        return result

    return run
