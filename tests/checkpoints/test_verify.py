from gqa_calc.checkpoints import verification
from gqa_calc.sources.config.families import FAMILIES

SIZES = {"num_hidden_layers": 2, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096}
CONFIG = {"model_type": "mistral", "sliding_window": 100, **SIZES}
SIZE = 2 * 2 * 8 * 128 * 100 * 2


def test_a_match(cli, write):
    status, out, _ = cli("verify", write("config.json", CONFIG), "--seq 300")
    assert (status, out.count(f"{SIZE:,}")) == (0, 2)
    assert "matches to the byte" in out


def test_a_difference_is_status_1(cli, write, monkeypatch):
    other = verification.load_model("gpt2")
    monkeypatch.setattr(verification, "load_model", lambda source: other)
    result = cli("verify", write("config.json", CONFIG), "--seq 300 --json")
    assert (result.status, result.json["matches"]) == (1, False)


def test_a_type_that_is_not_known_is_measured_alone(cli, write, monkeypatch):
    monkeypatch.delitem(FAMILIES, "mistral")
    row = cli("verify", write("config.json", CONFIG), "--seq 300 --json").json
    assert (row["matches"], row["kv_bytes"], row["measured_kv_bytes"]) == (None, None, SIZE)


def test_remote_code_is_never_run(refusal, write, tmp_path):
    write("mine.py", "open('ran', 'w')")
    write("config.json", {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}})
    assert "never runs remote code" in refusal("verify .")
    assert not (tmp_path / "ran").exists()
