import json
import re
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest
import spacy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from conll_ner.files import compute_digest
from conll_ner.training.store import RunStore


class Interrupted(BaseException):
    pass


@pytest.fixture
def command(overrides):
    options = [
        "--model.epochs",
        "2",
        "--corpora.train.articles.limit",
        "30",
        "--corpora.dev.limit",
        "5",
    ]
    return ["train", "--config", "small", *overrides, *options, "--training.eval_frequency", "4"]


def hash_weights(output):
    return compute_digest(*(Path(output, "model-best", pipe) for pipe in ("encoder", "ner")))


def test_progress_and_an_evaluation_after_the_last_step_are_shown(cli, command):
    output = cli(*command, "--training.max_steps", 5, "--device", "cpu")
    assert "Device: CPU" in output
    assert "Config: small" in output
    line = r"step (\d)/5  loss [\d.]+  dev F1 [\d.]+  [\d,]+ words/s  \d:\d\d:\d\d left"
    assert re.findall(line, output) == ["1", "2", "4", "5"]


def test_tensorboard_gets_each_evaluation_and_changes_no_run(cli, command):
    cli(*command, "--training.max_steps", 5, "--tensorboard", "my logs")
    events = EventAccumulator("my logs").Reload()
    history = json.loads(Path("training/model-best/meta.json").read_text())["training"]["history"]
    logged = [[event.step, pytest.approx(event.value)] for event in events.Scalars("dev/ents_f")]
    assert history["dev"] == logged
    assert events.Scalars("loss/ner")[-1].value == pytest.approx(history["loss"][-1][1], abs=1e-5)
    assert "Skipping" in cli(*command, "--training.max_steps", 5)


def test_plain_spacy_train_finds_the_tensorboard_logger(run, root, command, tmp_path):
    logger = json.dumps({"@loggers": "conll_ner.TensorBoard.v1", "folder": tmp_path.as_posix()})
    config = root / "configs/small.cfg"
    assert "ENTS_F" in run("spacy", "train", config, *command[3:], "--training.logger", logger)
    assert len(EventAccumulator(str(tmp_path)).Reload().Scalars("dev/ents_f")) > 1


def test_a_small_corpus_gets_more_epochs_unless_they_are_given(cli, overrides):
    options = [*overrides, "--corpora.train.articles.limit", 3, "--corpora.dev.limit", 2]
    output = cli("train", *options, "--model.least_steps", 20)
    assert "The corpus is small" in output
    assert 20 <= int(re.search(r"Trained (\d+) steps", output)[1]) < 25
    assert "The corpus is small" not in cli("train", *options, "--model.epochs", 4)


def test_the_seed_determines_the_model(cli, command):
    for output, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli(*command, "--output", output, "--system.seed", seed)
    assert hash_weights("a") == hash_weights("b") != hash_weights("c")


@pytest.mark.usefixtures("single_thread")  # the thread count changes the rounding
def test_after_a_kill_the_same_command_resumes_to_the_same_model(cli, command, run, tmp_path):
    command = [*command, "--model.epochs", "12", "--checkpoint-seconds", "0"]
    cli(*command, "--output", "uninterrupted")
    with subprocess.Popen([sys.executable, "-m", "conll_ner", *command]) as process:
        while not any(p.name >= "step-000000009" for p in tmp_path.glob("training/*/*/step-*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "training/model-best").exists()
    assert "Resuming from step" in run("conll_ner", *command)
    assert hash_weights("training") == hash_weights("uninterrupted")


def test_an_interruption_at_any_rename_loses_no_model_and_no_progress(
    cli, command, model, monkeypatch
):
    command = [*command, "--training.max_steps", 5]
    cli(*command, "--output", "uninterrupted")
    for stop_at in count():
        output, renames = Path(f"stopped-{stop_at}"), count()
        shutil.copytree(model, output / "model-best")

        def interrupt_after(original, stop_at=stop_at, renames=renames):
            def rename(path, target):
                original(path, target)
                if next(renames) == stop_at:
                    raise Interrupted

            return rename

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", interrupt_after(Path.rename))
            patch.setattr(Path, "replace", interrupt_after(Path.replace))
            try:
                cli(*command, "--output", output)
                break
            except Interrupted:
                pass
        cli(*command, "--output", output)
        assert hash_weights(output) == hash_weights("uninterrupted")
        assert list(map(compute_digest, (output / "earlier").iterdir())) == [compute_digest(model)]
        assert not list((output / "checkpoints").iterdir())
    assert stop_at >= 5


def test_a_finished_run_is_not_repeated_even_after_another_one(cli, command):
    cli(*command)
    first = hash_weights("training")
    assert "Skipping 'train'" in cli(*command)
    assert "kept in" in cli(*command, "--system.seed", 1)
    assert hash_weights("training") != first
    assert "Skipping 'train'" in cli(*command)
    assert hash_weights("training") == first
    assert len(list(Path("training/earlier").iterdir())) == 1


def test_other_data_at_the_same_path_is_another_run(cli, command, corpus):
    for split in ("dev", "test"):
        shutil.copyfile(corpus / f"{split}.spacy", "mine.spacy")
        assert "Skipping" not in cli(*command, "--paths.train", "mine.spacy")


def test_a_model_from_plain_spacy_train_is_kept_too(cli, command, tmp_path):
    (tmp_path / "training").mkdir()
    spacy.blank("en").to_disk("training/model-best")
    cli(*command)
    assert spacy.load("training/earlier/unnamed").pipe_names == []


def test_the_best_step_is_the_one_kept(cli, command):
    output = cli(*command, "--model.epochs", 5)
    best = max(float(score) for score in re.findall(r"dev F1 ([\d.]+)", output))
    meta = json.loads(Path("training/model-best/meta.json").read_text())
    assert round(100 * meta["performance"]["ents_f"], 2) == best


def test_two_runs_cannot_share_an_output_directory(cli, command):
    with RunStore(Path("training"), "other").lock():
        assert "Another run is training" in cli(*command, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--config", "robrta"], "no config 'robrta'. Choose from: auto, bilstm-crf, curated,"),
        (["--paths.dev", "missing.spacy"], "no DocBin at missing.spacy"),
        (["--paths.dev", __file__], "test_loop.py is not a DocBin"),
        (["--device", "cuda:99"], "no device 'cuda:99'"),
        (["--epochs", "2"], "no option --epochs"),
        (["--model.epoch", "2"], "no setting model.epoch"),
        (["--model.epochs", "many"], "small.cfg or an override of it is not valid"),
        (["--model.epochs", "0"], "never end"),
        (["--training.optimizer.encoder_rate", "1e30"], "Training diverged"),
    ],
)
def test_bad_settings_get_one_message(cli, command, arguments, message):
    assert message in cli(*command, *arguments, fails=True)
    assert not Path("training/model-best").exists()


def test_an_encoder_that_cannot_be_downloaded_gets_one_message(run, command, tmp_path):
    arguments = [*command, "--encoder", "nobody/nothing"]
    output = run("conll_ner", *arguments, status=1, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert "Error: Cannot load the encoder 'nobody/nothing'" in output
    assert "Traceback" not in output


def test_a_full_disk_gets_one_message_and_leaves_nothing_half_written(run, command, tmp_path):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    output = run("conll_ner", *command, status=1, cwd=tmp_path, preexec_fn=limit_file_size)
    assert re.search("Error: Cannot write .*disk has free space", output)
    assert "Traceback" not in output
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {".lock"}
