"""Makes the sentence embeddings that the benchmarks read: `python -m benchmarks.neighbors.embed`.

It embeds the one-line descriptions of Debian's packages, so it needs `apt-cache` and the package
sentence-transformers, and takes some minutes. The files go to the folder that SKMINI_DATA names.
"""

import re
import subprocess

import numpy as np

from benchmarks.neighbors.problems import embeddings_file

# Each model, and the prefix that it expects.
MODELS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", ""),
    "e5": ("intfloat/e5-small-v2", "query: "),
}


def main() -> None:
    from sentence_transformers import SentenceTransformer

    packages = subprocess.check_output(["apt-cache", "dumpavail"], text=True)
    texts = list(dict.fromkeys(re.findall(r"^Description(?:-en)?: (.*)", packages, re.MULTILINE)))
    np.random.default_rng(0).shuffle(texts)
    for name, (model, prefix) in MODELS.items():
        encoder = SentenceTransformer(model)
        rows = encoder.encode([prefix + text for text in texts], normalize_embeddings=True)
        np.save(embeddings_file(name), rows)


if __name__ == "__main__":
    main()
