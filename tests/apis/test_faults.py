"""Ways in which a model, its score or its answers could mislead."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hiermatch_mm
from hiermatch_mm import Sample
from hiermatch_mm.apis import advising
from hiermatch_mm.encoders import embedder
from hiermatch_mm.encoders.names import prompts
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.evaluation import Decoder, Predictions
from hiermatch_mm.reports.classes import weakest_classes
from hiermatch_mm.reports.mistakes import first_wrong
from hiermatch_mm.structures import Hierarchy
from tests.support.encoders import write_clip
from tests.support.photos import LEVELS, TINY, hiermatch, photo, quick_fit, read, table, write_animals, write_table

pytestmark = pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")


@pytest.fixture
def truth(tmp_path):
    return write_animals(tmp_path)


def test_no_coarse_class_on_a_path_has_a_likelier_sibling(truth):
    tree = Hierarchy.from_paths(["kind", "animal"], [["Blank"], *(["Animal", name] for name in ("deer", "elk", "fox"))])
    probs = torch.tensor([[dict(Blank=0.32, deer=0.2, elk=0.28, fox=0.2)[name] for name in tree.names[1]]])
    paths, confidence = Decoder(tree, top_down=True).answer(probs.log())
    assert tree.paths[1][paths[0, 1]] == ("Animal", "elk") and confidence[0].tolist() == pytest.approx([0.68, 0.28])
    assert hiermatch_mm.fit("labels.csv", "model", **TINY).reader.decoder.top_down


def test_predict_says_what_was_answered_and_what_to_do(truth, capsys):
    hiermatch_mm.fit("truth.csv", "model", **TINY)
    hiermatch("predict", "model", "photos", "--closed-set", "--out", "found.csv")
    assert "Of 60 photos, it names the species for 60." in capsys.readouterr().out
    for seed in range(3):
        photo(f"others/{seed}.png", (20, 220, 20), seed=seed)
    hiermatch("predict", "model", "others", "--out", "found.csv")
    assert "answers for no photo" in (printed := capsys.readouterr().out) and "--closed-set" in printed


def test_captions_have_the_binomial_and_the_common_name_and_no_placeholder():
    catalogue = read(
        "deployment_id,image_id,location,family,genus,species,common_name\n"
        "d,1,a.jpg,Felidae,Panthera,onca,Jaguar\nd,2,b.jpg,Felidae,Panthera,leo,\n"
    )
    tree = catalogue.labels.hierarchy
    lion, jaguar = prompts(tree, catalogue.descriptions)
    assert lion == ("a photo of Panthera leo Felidae", "a photo of Panthera leo, a kind of Felidae", "Panthera leo")
    assert jaguar[0] == "a photo of Jaguar Panthera onca"
    bridged = Hierarchy.from_paths(["order", "family", "name"], [["Passeriformes", "(no family)", "robin"]])
    assert prompts(bridged, {})[0][1] == "a photo of robin, a kind of Passeriformes"


def test_only_rename_renames(truth):
    hiermatch_mm.fit("labels.csv", "model", **TINY)
    rows = [[name, *("", "", "")] for name in truth if name != "photos/0_0.png"]
    write_table("new.csv", [["image", *LEVELS], ["photos/0_0.png", "Felidae", "Panthera", "tigris"], *rows])

    def lions_taken_for(**reading):
        found = hiermatch_mm.suggest("model", "new.csv", 100, **reading)
        return {row.candidates[0][0][-1] for row in found if "0_" in Path(row.image).name}

    assert lions_taken_for() == {"leo"}
    assert lions_taken_for(rename=write_table("names.csv", [["old", "new"], ["leo", "tigris"]])) == {"tigris"}


def test_audit_judges_with_the_fits_head(truth, monkeypatch):
    options = {"model.head": dict(penalty=2.0, rounds=3)}
    model = hiermatch_mm.fit("labels.csv", "model", backbone=write_clip(), seed=5, options=options)
    used, find = [], advising.find_label_issues
    monkeypatch.setattr(advising, "find_label_issues", lambda *given: used.append(given) or find(*given))
    hiermatch_mm.audit("model", "labels.csv")
    ((fitter, examples),) = used
    assert (fitter.settings.penalty, fitter.settings.rounds, fitter.seed) == (2, 3, 5)
    features = examples.features[np.arange(60)]
    assert torch.allclose(fitter.fit(examples)[0](features), model.log_probs(features), atol=0.01)


def test_only_commands_tune_the_allocator(truth, monkeypatch):
    calls = []
    monkeypatch.setattr("hiermatch_mm.engine.allocator.platform.libc_ver", lambda: calls.append(1) or ("", ""))
    hiermatch_mm.fit("labels.csv", "model", **TINY)
    quick_fit(out="network", steps=1)
    assert not calls
    hiermatch("predict", "model", "photos", "--out", "found.csv")
    assert calls


def test_a_path_works_wherever_a_model_does(truth):
    model = hiermatch_mm.fit("labels.csv", "model", **TINY)
    for function in (hiermatch_mm.evaluate, hiermatch_mm.suggest, hiermatch_mm.audit):
        assert function("model", "labels.csv") == function(model, "labels.csv")
    hiermatch_mm.report(model, "page.html")
    assert hiermatch_mm.calibrate(model, None) == {} and Path("page.html").exists()
    with pytest.raises(HierMatchError, match="no split 'validation'"):
        hiermatch_mm.evaluate(model, "labels.csv", split="validation")


@pytest.mark.parametrize("place", [0.001, 0.01, 0.5, 0.999])
def test_a_shard_that_was_damaged_in_place_is_embedded_again(truth, place):
    model = hiermatch_mm.fit("labels.csv", "model", **TINY)
    before = model.embedder.embed(list(truth))
    (shard,) = Path(os.environ["HIERMATCH_CACHE"]).rglob("*.npy")
    with open(shard, "r+b") as file:
        file.seek(int(place * shard.stat().st_size))
        file.write(b"\x7f" * 12)
    assert torch.allclose(model.embedder.embed(list(truth)), before, atol=1e-5)


def test_each_figure_of_a_mistake_is_that_of_its_name(truth):
    assert first_wrong(["Felidae", "Lynx", "rufus"], ["Canidae", "Canis", "lupus"]) == ["Canidae"]
    tree = Hierarchy.from_paths(["kind"], [["Cat"], ["Dog"], ["Fox"]])
    held_out = Predictions(np.arange(3), np.array([[0], [1], [2]]), np.ones((3, 1)), np.zeros((3, 1), dtype=int))
    assert weakest_classes(tree, held_out, 1)[0].taken_for == "Dog or Fox"
    wrong = Path("labels.csv").read_text().replace("0_0.png,Felidae,Panthera,leo", "0_0.png,Canidae,Canis,lupus")
    Path("labels.csv").write_text(wrong)
    hiermatch_mm.fit("labels.csv", "model", **TINY)
    confidence = json.loads(Path("model/mistakes.json").read_text())[0]["confidence"]
    assert f"taken for Felidae ({confidence:.0%}), and there for leo" in Path("model/report.html").read_text("utf-8")


def test_a_box_is_classified_as_its_crop_is(truth):
    model, both = hiermatch_mm.fit("labels.csv", "model", **TINY), Image.new("RGB", (80, 30))
    both.paste(Image.open("photos/0_0.png"), (0, 0))
    both.paste(Image.open("photos/3_0.png"), (40, 0))
    both.save("both.png")
    left, right, outside = model.predict(Sample("both.png", (x, 0, x + 40, 30)) for x in (0, 40, 80))
    assert (left.answer, right.answer, left.image) == ("leo", "lupus", "both.png") and "no pixel" in outside.error


def test_inner_layers_are_the_blocks_mean_tokens(truth):
    encoders = [dict(name=write_clip(), layers=[2, 3])]
    model = hiermatch_mm.fit("labels.csv", "model", options={"model.encoders": encoders, "model.amp": False})
    encoder, tokens = model.network.encoders[0], []
    for block in encoder.backbone.model.transformer.resblocks[1:3]:
        block.register_forward_hook(lambda *call: tokens.append(call[2][:, 1:].mean(dim=1)))
    features = encoder(torch.randint(256, (2, 3, 24, 24), dtype=torch.uint8))
    assert torch.allclose(features[:, 16:], sum(torch.layer_norm(mean, [32]) for mean in tokens) / 2, atol=1e-5)
    with pytest.raises(HierMatchError, match="cannot give the layers"):
        hiermatch_mm.fit("labels.csv", "other", options={"model.encoders": [encoders[0] | dict(layers=[9])]})


def test_every_command_gives_the_same_with_its_features_on_disk(truth, monkeypatch):
    monkeypatch.setattr(advising, "_POOL", 10)

    def results(out):
        model = hiermatch_mm.fit("labels.csv", out, **TINY)
        named = {found.image: found.names for found in model.predict("photos")}
        picked = [found.image for found in hiermatch_mm.suggest(model, "labels.csv", 4)]
        doubted = sorted((found.image, found.rival) for found in hiermatch_mm.audit(model, "labels.csv"))
        return named, picked, doubted, hiermatch_mm.evaluate(model, "truth.csv")["top1"]

    in_memory = results("one")
    monkeypatch.setattr(embedder, "_IN_MEMORY", 1000)
    assert results("two") == in_memory and in_memory[0] == truth
    assert {os.path.abspath(row["image"]) for row in table("labels.csv") if not row["species"]} > set(in_memory[1])
