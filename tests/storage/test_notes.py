from cnntrans_tf.storage.disk_cache import DiskCache


def test_a_note_is_found_once_and_a_damaged_one_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNTRANS_WEIGHTS", str(tmp_path))
    assert [DiskCache("kind", ["a"]).read_or(lambda t=text: t) for text in ("one", "two")] == [
        "one"
    ] * 2
    assert DiskCache("kind", ["b"]).read() is None
    (path,) = tmp_path.rglob("*.json")
    path.write_text(path.read_text().replace('"one"', '"ode"'))
    assert DiskCache("kind", ["a"]).read_or(lambda: "three") == "three"
