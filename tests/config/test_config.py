from pathlib import Path

import pytest

from trustrec_spark.config.loading import dump_config, load_config, parse_config
from trustrec_spark.config.reference import reference_page
from trustrec_spark.config.secrets import redact
from trustrec_spark.errors import ConfigError

ROOT = Path(__file__).parents[2]
MINIMAL = '[ratings]\npath = "données/r.csv"\n'


@pytest.fixture
def load(tmp_path):
    def _load(text, *overrides):
        (tmp_path / "c.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "c.toml", overrides)

    return _load


def test_the_reference_matches_the_schema():
    page = reference_page()
    assert "| None |" not in page, "every key needs a description"
    assert (ROOT / "docs/config.md").read_text("utf-8") == page, (
        "run: python -m trustrec_spark.config > docs/config.md"
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.name)
def test_examples_load_and_survive_a_dump(path, load, monkeypatch):
    for name in ("TRUSTREC_DATA", "SHOP_PASSWORD", "SERVING_PASSWORD"):
        monkeypatch.setenv(name, "/value")
    config = load_config(path)
    assert load(dump_config(config)).model_dump() == config.model_dump()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_a_file_as_windows_saves_it(load, tmp_path, encoding):
    text = MINIMAL + '[trust]\npath = "s3a://bucket/t"\n'
    config = load(text.replace("\n", "\r\n").encode(encoding))
    assert config.ratings.path == str(tmp_path / "données/r.csv")
    assert config.warehouse.path == str(tmp_path / "warehouse")
    assert config.trust.path == "s3a://bucket/t"


def test_overrides_and_variables(load, monkeypatch):
    monkeypatch.setenv("RANK", "12")
    config = load(
        MINIMAL + '[model]\nrank = "${RANK}"\n[spark]\nspark.driver.memory = "1g"\n',
        "ratings.columns.user=$${id}",
        "gate.enabled=false",
        "study.ratios=[0.5]",
        "warehouse.schema=2024",
        "spark.spark.driver.memory=2g",
    )
    assert (config.model.rank, config.gate.enabled, config.study.ratios) == (12, False, [0.5])
    assert (config.warehouse.schema_name, config.warehouse.path) == ("2024", None)
    assert config.spark == {"spark.driver.memory": "2g"}
    assert load(dump_config(config)).ratings.columns == {"user": "${id}"}


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (MINIMAL + "[model]\nrnak = 3", None, "model.rnak: unknown key. Did you mean `rank`"),
        (MINIMAL, "modle.rank=3", "modle: unknown key. Did you mean `model`"),
        (MINIMAL, "model.rank=0", "model.rank: .*greater than or equal to 1"),
        (MINIMAL, "model.rank", "--set takes key=value"),
        (MINIMAL, "ratings.table=t", "exactly one of `path`, `table` and `jdbc`"),
        (MINIMAL, "ratings.columns.userId=user", "unknown key `userId`"),
        (MINIMAL, "ratings.path=${NOT_SET_ANYWHERE}", "environment variable NOT_SET_ANYWHERE"),
        ('[ratings]\npath = "data\\ratings.csv"', None, "write / between folders"),
        ('[ratings]\npath = "C:\\Users\\r.csv"', None, "(?s)line 2.*paths take /"),
        ('ratings = "r.csv"', None, r"write \[ratings\]"),
        (MINIMAL.encode("cp1252"), None, "Save it as UTF-8"),
        ("", None, r"add \[ratings\] or \[events\]"),
    ],
)
def test_errors_name_the_cause(load, text, override, message):
    with pytest.raises(ConfigError, match=message):
        load(text, *filter(None, [override]))


def with_secret(secret):
    return [
        {"postgres": {"url": "postgresql://db/x", "password": secret}},
        {"postgres": {"url": f"postgresql://me:{secret}@db/x"}},
        {"trust": {"jdbc": {"url": f"jdbc:postgresql://db/x?password={secret}", "table": "t"}}},
        {"trust": {"jdbc": {"url": "jdbc:x", "table": "t", "options": {"password": secret}}}},
        {"spark": {"spark.hadoop.fs.s3a.secret.key": secret}},
    ]


@pytest.mark.parametrize("tree", with_secret("hunter2"))
def test_a_written_password_is_refused_and_not_repeated(tree):
    with pytest.raises(ConfigError, match="environment variable") as error:
        parse_config({"ratings": {"table": "r"}, **tree})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("tree", with_secret("${SECRET}"))
def test_a_password_from_the_environment_is_never_shown(tree, monkeypatch):
    monkeypatch.setenv("SECRET", "hun/ter 2&")
    config = parse_config({"ratings": {"table": "r"}, **tree})
    dump = dump_config(config.model_copy(deep=True))
    assert "${SECRET}" in dump
    assert "hun" not in dump + repr(config)
    assert redact("denied: hun/ter 2&, hun%2Fter%202%26", config) == "denied: ***, ***"
