import json

from seed_files import rows_of


def test_a_test_set_with_fresh_numbers_has_its_originals_beside_it(cli, tmp_path):
    worked = [
        {
            "question": f"A lorry carries {count} crates of 7 pears. How many pears does it carry?",
            "answer": f"It carries {count}*7=<<{count}*7={count * 7}>>{count * 7} pears.\n#### {count * 7}",
        }
        for count in (23, 34, 46)
    ]
    bare = {"question": "A jar holds 23 red and 18 blue beads. How many beads are in it?", "answer": "#### 41"}
    for name, rows in (("pears", [*worked, bare]), ("beads", [bare])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    said = cli("eval-sets", tmp_path / "pears.jsonl", "-o", tmp_path / "sets", "--numbers", "fresh").stdout
    assert "3 of 4 problems get a fresh number" in said
    fresh, original = (rows_of(tmp_path / "sets" / name) for name in ("pears.parquet", "original/pears.parquet"))
    assert sorted(row["reward_model"]["ground_truth"] for row in original) == ["161", "238", "322"]
    for new, old in zip(fresh, original, strict=True):
        count, size = (int(word) for word in new["prompt"][0]["content"].split() if word.isdigit())
        assert new["reward_model"]["ground_truth"] == str(count * size) != old["reward_model"]["ground_truth"]
        assert new["extra_info"]["seed_ids"] == old["extra_info"]["seed_ids"]
        assert (new["data_source"], old["data_source"]) == ("pears_fresh", "pears_original")

    refused = cli("eval-sets", tmp_path / "beads.jsonl", "-o", tmp_path / "none", "--numbers", "fresh", code=1)
    assert "No problem has a variant" in refused.stderr and not (tmp_path / "none").exists()
