"""Measure the effect of length on BLEU: the length ratio to the references, and BLEU with no brevity penalty.

python benchmarks/lengths.py conala benchmarks/results/conala-*.jsonl
"""

import json
from pathlib import Path

from measuring import arguments, real_data

from sagkit.data.schema.rows import column
from sagkit.metrics.protocols import text_metrics

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("data")
    parser.add_argument("files", nargs="+", type=Path)
    given = parser.parse_args()
    references = column(real_data(given.data, given.folder)["test"], "references")
    for file in given.files:
        predictions = [json.loads(line)["prediction"] for line in file.read_text("utf-8").splitlines()]
        bleu = text_metrics(predictions, references, "conala")["bleu"]
        sums = bleu.statistics.sum(0)  # Matched n-grams of four orders, written ones, and the references' length.
        share, sums[-1] = sums[4] / sums[-1], 0
        print(f"{file.stem}: BLEU {bleu.score():.2f}, length {share:.0%}, with no penalty {bleu.value(sums):.2f}")
