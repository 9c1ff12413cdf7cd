"""Run folders whose validations are given as numbers."""

from verl_composition.sampling.run_folder import RunFolder, ValidationResult


def write_run(root, validations, name="run", source="math", samples=1, first_key=0, **settings):
    """`validations` maps a number of generated tokens to each problem's count of right answers. Each is one step."""
    folder = RunFolder(root)
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    files = [{"role": "train", "path": "/data/train.parquet", "bytes": 1, "sha256": "ab" * 32}]
    folder.write_manifest({"name": name, "model": "a/model", "files": files, "settings": settings})
    for step, (tokens, counts) in enumerate(validations.items()):
        accuracy = sum(counts) / len(counts) / samples
        folder.log(step, {"composition/tokens_total": tokens, f"val-core/{source}/acc/mean@{samples}": accuracy})
        results = [
            ValidationResult(str(key), source, n, samples, n / samples, 9) for key, n in enumerate(counts, first_key)
        ]
        folder.write_validation(step, results)
    return root


def solved(count, of=100):
    return [1] * count + [0] * (of - count)
