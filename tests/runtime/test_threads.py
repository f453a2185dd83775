import os

import pytest
import spacy

from conll_ner.runtime.errors import UserError
from conll_ner.runtime.threads import get_thread_count


def test_the_setting_overrides_the_environment_variable(model, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    for setting, threads in ((0, 5), (3, 3)):
        nlp = spacy.load(model, config={"components.encoder.model.threads": setting})
        assert nlp.get_pipe("encoder").shim.onnx_backend.thread_count == threads
    with pytest.raises(UserError, match="threads is -1"):
        get_thread_count(-1)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_default_follows_the_cpu_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert get_thread_count() == 1
    finally:
        os.sched_setaffinity(0, cores)
