import sagkit
from sagkit.trainers import train

PLUGIN = """
import sagkit
from sagkit.trainers import Trainer

class Shouting(sagkit.Transform):
    name = "shouting"
    needs = ("source",)
    mark: str = "!"

    def apply(self, data, dropped):
        return data.map(lambda row: {"source": row["source"] + self.mark})

class SecondHit(Trainer):
    retrieves = True

    def fit(self):
        harder = sagkit.Rag(rank=2)(sagkit.load_data(self.train))["train"]
        for epoch in self.generator_epochs():
            self.train_generator(harder if epoch % 2 else self.train)
"""
ENTRY_POINTS = """
[sagkit.transforms]
shouting = third_party:Shouting
[sagkit.trainers]
second-hit = third_party:SecondHit
"""


def test_a_third_partys_transform_and_trainer_are_found_by_name(cli, pairs, quick, tmp_path, monkeypatch):
    (tmp_path / "third_party.py").write_text(PLUGIN)
    info = tmp_path / "third_party-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: third_party\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)

    cli("augment", pairs, "--mode", "shouting", "--set", "shouting.mark=?", "-o", "out")
    assert sagkit.load_data("out")["test"][0]["source"] == "add a and b?"
    run = train("second-hit", pairs, settings=quick, output="run")
    assert [line["epoch"] for line in run.history if line["stage"] == "generator"] == [1, 2, 3]
