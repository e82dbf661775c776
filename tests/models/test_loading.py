"""Finding a model, choosing its checkpoint and refusing what is wrong."""

import gzip
import json
import tarfile
import zipfile

import numpy as np
import pytest

from simapp.errors import UserError
from simapp.models import archives, folders
from simapp.models.bundle import write_checkpoint
from simapp.models.weights import load_weights
from tests.models.making import (
    FIELDS,
    digest_of,
    files_of,
    flipped,
    pack,
    put,
    tensors_of,
    trained,
    under,
    without,
)

INDEX, DATA = "7_Step-100.ckpt.index", "7_Step-100.ckpt.data-00000-of-00001"
EVALUATED, NEWEST = "deepracer_checkpoints.json", ".coach_checkpoint"


def car_files():
    return {"model_metadata.json": json.dumps(FIELDS).encode(), "agent/model.pb": files_of(7)["model_7.pb"]}


@pytest.mark.parametrize("level", ["", "model/", "wrapper/model/", "sagemaker-artifacts/model/"])
def test_a_folder_is_found_at_any_usual_level(tmp_path, level):
    put(
        tmp_path,
        under(level, without(files_of(7), ".pb")) | {"model_metadata.json": json.dumps(FIELDS).encode()},
    )
    assert load_weights(tmp_path).source.digest == digest_of(7)


@pytest.mark.parametrize(
    ("name", "level"), [("a.tar.gz", "./model/"), ("a.zip", "My Model\\model\\"), ("a (1).gz", "renamed/")]
)
def test_an_archive_is_read_with_or_without_wrapping(tmp_path, name, level):
    litter = {"__MACOSX/model/model_metadata.json": b"\0", "logs/training.log": b""}
    archive = pack(tmp_path / name, under(level, without(files_of(7), ".pb")) | litter)
    assert load_weights(archive).source.digest == digest_of(7)


def test_an_archive_that_is_replaced_is_not_served_from_the_cache(tmp_path):
    for number in (7, 9):
        archive = pack(tmp_path / "a.zip", without(files_of(number), ".data", ".index"))
        assert load_weights(archive).source.digest == digest_of(number)


@pytest.mark.parametrize(
    "damage", [lambda kept: b"", lambda kept: kept[:9000], lambda kept: flipped(kept, len(kept) * 3 // 4)]
)
def test_a_damaged_copy_in_the_cache_is_unpacked_again(tmp_path, damage):
    load_weights(archive := pack(tmp_path / "model.tar.gz", without(files_of(7), ".pb")))
    (entry,) = (tmp_path / "cache" / "models").glob("*.entry")
    entry.write_bytes(damage(whole := entry.read_bytes()))
    assert load_weights(archive).source.digest == digest_of(7)
    repaired = entry.read_bytes() == whole
    assert repaired


def test_the_cars_archive_races_as_the_best_checkpoint_only(tmp_path):
    archive = pack(tmp_path / "car.tar.gz", car_files())
    assert load_weights(archive).source.digest == digest_of(7)
    with pytest.raises(UserError, match="holds only the best checkpoint"):
        load_weights(archive, "last")


def test_a_sample_is_loaded_by_name_and_a_near_miss_is_suggested(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "SAMPLES", tmp_path)
    pack(tmp_path / "steady.tar.xz", car_files())
    assert load_weights("steady").source.location == "steady"
    with pytest.raises(UserError, match=r"no model at .*stedy.*Did you mean steady"):
        load_weights("stedy")


def test_each_name_chooses_its_own_checkpoint_and_never_another(tmp_path):
    def chosen(which):
        source = load_weights(tmp_path, which).source
        number = int(source.checkpoint.split("_")[0])
        assert source.digest == digest_of(number)
        return number

    def refused(which, message):
        with pytest.raises(UserError, match=message):
            load_weights(tmp_path, which)

    put(tmp_path, trained() | {".lock": b""})
    assert [chosen(which) for which in ("best", " Last", 10, "7")] == [7, 9, 10, 7]
    refused(8, "has no checkpoint 8. The folder has 7_Step-100.ckpt, 9_Step-100.ckpt, 10_Step-100.ckpt")
    refused("newest", "Use best, last or")

    (tmp_path / DATA).unlink()
    refused("best", f"{DATA} is missing")
    (tmp_path / INDEX).unlink()
    assert chosen("best") == 7, "its frozen graph remains"
    (tmp_path / "model_7.pb").unlink()
    refused("best", f"{INDEX} and {DATA}, the best checkpoint, are missing")

    (tmp_path / EVALUATED).write_text("{")
    refused("best", f"{EVALUATED} is damaged")
    (tmp_path / EVALUATED).write_text('{"best_checkpoint": {"name": null}}')
    assert chosen("best") == 10
    (tmp_path / EVALUATED).unlink()
    (tmp_path / NEWEST).unlink()
    refused("best", "more than one candidate")
    assert chosen("last") == 10
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "9_Step-100.ckpt"\n')
    assert chosen("best") == 9


def test_a_lone_checkpoint_needs_no_pointer(tmp_path):
    put(tmp_path, without(files_of(7), NEWEST, ".pb") | {EVALUATED: b"{"})
    assert load_weights(tmp_path).source.digest == digest_of(7)


def test_a_sibling_of_the_model_folder_is_not_taken_for_it(tmp_path):
    put(tmp_path, under("model-old/", without(files_of(7), ".pb")))
    with pytest.raises(UserError, match=r"There is no model at .* inside it: model-old\."):
        load_weights(tmp_path)


def test_one_of_a_models_files_is_answered_with_its_folder(tmp_path):
    put(tmp_path, {"model_metadata.json": b"{}"})
    with pytest.raises(UserError, match="Give its folder"):
        load_weights(tmp_path / "model_metadata.json")


def test_other_agents_names_and_extra_variables_are_accepted(tmp_path):
    renamed = {
        n.replace("agent/", "agent_1/").replace("online", "global"): t for n, t in tensors_of(7).items()
    }
    extras = {f"{name}/Adam": np.zeros(30_000, np.float32) for name in renamed}
    index, data = write_checkpoint(renamed | extras)
    put(tmp_path, without(files_of(7), ".pb") | {INDEX: index, DATA: data})
    assert load_weights(tmp_path).source.digest == digest_of(7)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (DATA, lambda data: flipped(data, -100_000), f"{DATA} is damaged: .* checksum"),
        (DATA, lambda data: data[:1000], f"{DATA} is cut short: it has 1,000 of"),
        (INDEX, lambda index: index * 1000, f"{INDEX} is larger than the limit"),
        (
            "model_metadata.json",
            lambda text: text.replace(b"_DEEP", b"_SHALLOW"),
            "does not fit.*has the shape",
        ),
        (
            "model_metadata.json",
            lambda text: text.replace(b"FRONT_FACING", b"LEFT"),
            "does not fit.*no variable",
        ),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, change, message):
    put(tmp_path, without(files_of(7), ".pb") | {name: change(files_of(7)[name])})
    with pytest.raises(UserError, match=message):
        load_weights(tmp_path)


def test_a_checkpoint_that_holds_nan_is_refused(tmp_path):
    index, data = write_checkpoint({name: tensor * np.nan for name, tensor in tensors_of(7).items()})
    put(tmp_path, without(files_of(7), ".pb") | {INDEX: index, DATA: data})
    with pytest.raises(UserError, match=f"{DATA} holds NaN"):
        load_weights(tmp_path)


@pytest.mark.parametrize("name", ["car.tar.gz", "car.zip"])
def test_a_damaged_archive_is_refused_and_leaves_nothing_in_the_cache(tmp_path, name):
    whole = pack(tmp_path / name, car_files()).read_bytes()
    for content in (whole[: len(whole) // 2], flipped(whole, len(whole) // 2), b"", b"<html>"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=f"{name} is damaged"):
            load_weights(tmp_path / name)
    assert not list((tmp_path / "cache" / "models").iterdir())


def test_a_zstandard_archive_is_a_user_error(tmp_path):
    zstd = pytest.importorskip("compression.zstd", exc_type=ImportError)
    archive = pack(tmp_path / "car.tar.gz", car_files())
    archive.write_bytes(zstd.compress(gzip.decompress(archive.read_bytes())))
    with pytest.raises(UserError, match=r"is no \.tar\.gz, \.tar\.xz or \.zip"):
        load_weights(archive)


def test_no_member_of_an_archive_becomes_a_path_or_is_followed_as_a_link(tmp_path):
    outside = put(tmp_path / "outside", {"model_metadata.json": json.dumps(FIELDS).encode()})
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("model/model_metadata.json")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside / "model_metadata.json")
        archive.addfile(link)
        for name in ("model/model_1.pb", "../../model.pb", f"{outside}/model.pb"):
            archive.addfile(tarfile.TarInfo(name))
    with pytest.raises(UserError, match=r"model_metadata\.json is missing"):
        load_weights(tmp_path / "a.tar")
    assert not list(tmp_path.rglob("*.pb"))


@pytest.mark.parametrize(
    ("kind", "message"),
    [(tarfile.REGTYPE, "above the limit"), (tarfile.GNUTYPE_LONGNAME, "header is too long")],
)
def test_an_oversized_member_is_refused_from_its_header(tmp_path, kind, message):
    header = tarfile.TarInfo("video.mp4")
    header.type, header.size = kind, 5_000_000_000
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress(header.tobuf() + bytes(4096)))
    with pytest.raises(UserError, match=message):
        load_weights(tmp_path / "a.tar.gz")


def test_an_archive_of_too_many_files_or_too_many_bytes_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.zip", "w") as archive:
        for number in range(archives.MAX_MEMBERS + 1):
            archive.writestr(str(number), b"")
    with (tmp_path / "large.zip").open("wb") as file:
        file.truncate(archives.MAX_ARCHIVE_BYTES + 1)
    for name in ("many.zip", "large.zip"):
        with pytest.raises(UserError, match=f"{name} is above the limit"):
            load_weights(tmp_path / name)
