import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shapemetrics as sm
from shapemetrics import InputError, ShapeWarning
from tests.sources.helpers import read_all, read_one

nibabel = pytest.importorskip("nibabel")
cifti2, gifti = nibabel.cifti2, nibabel.gifti

RNG = np.random.default_rng(0)
SERIES, ATLAS = RNG.normal(500, 20, (3, 4, 5, 12)), RNG.choice([0, 2, 10], (3, 4, 5)).astype(np.int16)
AFFINE = np.diag([-2.0, 2, 3, 1])


def save(name, values, affine=AFFINE, **options):
    image = nibabel.Nifti1Image(values, affine, **options)
    if values.ndim == 4:
        image.header.set_xyzt_units("mm", "msec")
        image.header.set_zooms((2, 2, 3, 720))
    nibabel.save(image, name)
    return name


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
def test_a_mask_and_an_atlas_over_scaled_integers(name):
    values = nibabel.load(save(name, SERIES, dtype=np.int16)).get_fdata()
    assert_allclose(read_one(".", mask=save("mask.nii.gz", (ATLAS > 0) * 255.0)), values[ATLAS > 0].T)
    regions = read_all(name, mask=save("atlas.nii", ATLAS[..., None]))
    assert list(regions) == ["bold/2", "bold/10"]
    assert_allclose(regions["bold/10"], values[ATLAS == 10].T)
    assert_allclose(read_one(name, mask="atlas.nii", unit_filter="area == 10"), values[ATLAS == 10].T)
    with pytest.warns(ShapeWarning, match="Every voxel"):
        assert_allclose(read_one(name), values.reshape(-1, 12).T)


def test_volumes_become_trials_by_the_headers_own_rate_or_by_labels():
    save("bold.nii", SERIES), save("mask.nii", (ATLAS == 2) * 1.0)
    Path("events.tsv").write_text("onset\tduration\ttrial_type\n0.72\t1\tface\n3.6\t1\tn/a\n5.04\t1\thouse\n")
    with pytest.warns(ShapeWarning, match="1 with no condition"):
        trials = read_one(".", mask="mask.nii", events="events.tsv", window=(0.72, 2.16))
    voxels = SERIES[ATLAS == 2].T
    assert_allclose(trials.means, [voxels[2:4].mean(axis=0), voxels[8:10].mean(axis=0)])
    with pytest.warns(ShapeWarning, match="as asked"):
        labelled = read_one("bold.nii", mask="mask.nii", conditions=["a", "b", "rest"] * 4, drop_stimuli="rest")
    assert_allclose(labelled.means, [voxels[::3].mean(axis=0), voxels[1::3].mean(axis=0)])


def test_each_subject_finds_its_own_mask():
    for k in (2, 10):
        Path(f"s{k}").mkdir()
        save(f"s{k}/betas.nii", SERIES), save(f"s{k}/roi.nii", (k == ATLAS) * 1.0)
    assert [one.shape[1] for one in read_all(".", mask="roi.nii").values()] == [(k == ATLAS).sum() for k in (2, 10)]


@pytest.mark.parametrize(
    ("mask", "affine", "message"),
    [
        (ATLAS[:2], AFFINE, r"grid is \(3, 4, 5\), but the mask's is \(2, 4, 5\)"),
        (ATLAS, np.abs(AFFINE), "affines differ"),
        (ATLAS, AFFINE + np.eye(4, k=3), "affines differ, by up to 1 mm"),
        (0 * ATLAS, AFFINE, r"mask\.nii.*empty"),
        (ATLAS / 7, AFFINE, "Threshold it"),
        (SERIES, AFFINE, "one map, but this has 12"),
    ],
)
def test_masks_that_do_not_fit(mask, affine, message):
    with pytest.raises(InputError, match=message):
        sm.read(save("bold.nii", SERIES), mask=save("mask.nii", mask, affine))


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
def test_damage_and_limits(name):
    mask = save("mask.nii", (np.arange(60).reshape(3, 4, 5) < 2) * 1.0)
    with pytest.raises(InputError, match="--max-size"):
        read_all(save(name, SERIES), mask=mask, max_size="2kB")
    Path(name).write_bytes(Path(name).read_bytes()[:2000])
    with pytest.raises(InputError, match="truncated or damaged"):
        read_all(name, mask=mask)
    with pytest.raises(InputError, match="give it to --mask"):
        sm.read(mask)


def test_a_missing_extra_is_named(monkeypatch):
    save("bold.nii", SERIES)
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(InputError, match=r'pip install "\.\[mri\]"'):
        sm.read("bold.nii")


MAPS, PARCELS = RNG.normal(size=(6, 10)).astype(np.float32), np.int32([0, 1, 1, 2, 2, 2, 0, 1, 2, 1])


def surface(name, arrays, side="CortexLeft", names=()):
    table = gifti.GiftiLabelTable()
    for key, text in enumerate(names):
        table.labels.append(label := gifti.GiftiLabel(key))
        label.label = text
    meta = gifti.GiftiMetaData(AnatomicalStructurePrimary=side)
    nibabel.save(gifti.GiftiImage(darrays=list(map(gifti.GiftiDataArray, arrays)), labeltable=table, meta=meta), name)
    return name


@pytest.mark.parametrize("arrays", [MAPS, [MAPS.T]], ids=["one for each map", "one for all"])
def test_surfaces(arrays):
    assert_array_equal(read_one(surface("x.func.gii", arrays)), MAPS)
    regions = read_all("x.func.gii", mask=surface("a.label.gii", [PARCELS], names=["???", "V1", "MT"]))
    assert list(regions) == ["x.func/MT", "x.func/V1"]
    assert_array_equal(regions["x.func/V1"], MAPS[:, PARCELS == 1])
    for mask, message in (
        (surface("b.label.gii", [PARCELS[1:]]), "10 vertices, but the mask's has 9"),
        (surface("c.label.gii", [PARCELS], "CortexRight"), "mask of CortexRight"),
        (save("d.nii", ATLAS), "has voxels, but it has vertices"),
    ):
        with pytest.raises(InputError, match=message):
            sm.read("x.func.gii", mask=mask)


def test_a_surface_is_held_to_the_limit_before_it_is_unpacked():
    surface("x.gii", np.zeros((4, 50_000), np.float32))
    with pytest.raises(InputError, match=r"Its maps would take 1\.6 MB"):
        sm.read("x.gii", max_size="1MB")


def test_grayordinates_and_an_atlas_of_the_cortex_alone():
    def cortex(side, vertices, mesh=8):
        return cifti2.BrainModelAxis.from_surface(np.array(vertices), mesh, side)

    def atlas(name, brain):
        table = {0: ("???", (0, 0, 0, 0)), 1: ("V1", (1, 0, 0, 1)), 2: ("MT", (0, 1, 0, 1))}
        cifti2.Cifti2Image(np.float32([[1, 1, 2, 0, 2, 1]]), (cifti2.LabelAxis(["atlas"], [table]), brain)).to_filename(
            name
        )
        return name

    thalamus = cifti2.BrainModelAxis.from_mask(np.eye(2, dtype=bool)[..., None], "ThalamusLeft", AFFINE)
    brain = cortex("CortexLeft", [0, 2, 3, 5]) + cortex("CortexRight", [0, 2, 3, 7]) + thalamus
    cifti2.Cifti2Image(MAPS, (cifti2.SeriesAxis(10, 2, 6), brain)).to_filename("x.dtseries.nii")
    assert_array_equal(read_one("x.dtseries.nii"), MAPS)
    mask = atlas("a.dlabel.nii", cortex("CortexRight", [0, 2, 7]) + cortex("CortexLeft", [0, 2, 5]))
    regions = read_all("x.dtseries.nii", mask=mask, events={"onset": [10, 16], "image": [1, 2]}, window=(0, 4))
    assert_allclose(regions["x/V1"].means[1], MAPS[3:5, [4, 5, 3]].mean(axis=0), rtol=1e-6)
    assert_allclose(regions["x/MT"].means[0], MAPS[:2, [7, 1]].mean(axis=0), rtol=1e-6)
    with pytest.raises(InputError, match="8 vertices, but the mask's has 9"):
        sm.read("x.dtseries.nii", mask=atlas("b.dlabel.nii", cortex("CortexLeft", range(6), 9)))
    for name, order in (("a", slice(None)), ("b", slice(None, None, -1))):
        cifti2.Cifti2Image(MAPS[order], (cifti2.ScalarAxis(list("uvwxyz")[order]), brain)).to_filename(
            f"{name}.dscalar.nii"
        )
    assert sm.pairwise(sm.read("*.dscalar.nii")).values[0, 1] == 0


def test_the_maps_of_a_surface_are_matched_by_name():
    maps = dict(zip(["face", "house", "cat"], np.random.default_rng(0).normal(size=(3, 9)).astype("f4"), strict=True))
    for name, order in (("a", list(maps)), ("b", sorted(maps))):
        arrays = [nibabel.gifti.GiftiDataArray(maps[one], meta={"Name": one}) for one in order]
        nibabel.save(nibabel.GiftiImage(darrays=arrays), f"{name}.func.gii")
    assert sm.pairwise(sm.read("?.func.gii")).values.max() == 0
