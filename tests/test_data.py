import json

import pytest
from helpers import voc_xml, write_coco, write_image, write_text, write_visdrone

from hf_uavdetr import InputError, load_detection_dataset
from hf_uavdetr.data.loading import class_names


def objects(dataset, index=0):
    names, row = class_names(dataset), dataset[index]["objects"]
    return [(names[c], box, crowd) for c, box, crowd in zip(row["category"], row["bbox"], row["iscrowd"], strict=True)]


def test_visdrone(tmp_path, caplog):
    rows = "1,2,30,40,0,0,0,0\n5,6,7,8,1,4,0,0\n9,9,5,0,1,4,0,0\n1,1,9,9,0,11,0,0\n2,2,4,4,0,1,0,0\n"
    write_visdrone(tmp_path / "VisDrone2019-DET-train", rows)
    write_visdrone(tmp_path / "VisDrone2019-DET-val", "")
    write_image(tmp_path / "VisDrone2019-DET-test-challenge/images/a.jpg")
    splits = load_detection_dataset(tmp_path)
    assert list(splits) == ["train", "val"]
    assert objects(splits["train"]) == [("car", [5, 6, 7, 8], False), ("pedestrian", [2, 2, 4, 4], True)]
    assert splits["train"][0]["ignored_regions"] == [[1, 2, 30, 40]]
    assert "DET-val" in splits["val"][0]["image"]["path"]
    assert all(note in caplog.text for note in ("no area", "others", "Images without labels"))


@pytest.mark.parametrize(
    "rows",
    [
        "\ufeff5.5,6,7,8,1,4,0,0,\r\n\r\n",
        "5.5 6 7 8 1 4 0 0",
        "Flight of 2024\n\nleft,top,width,height,score,category,truncation,occlusion\n5.5,6,7,8,1,4,0,0",
        "5,5;6;7;8;1;4;0;0\n;;;;;;;\n",
        "5.5\t6\t7\t8\t1\t4\t0\t0\t\n",
        '# cars\n"5.5", "6", "7", "8", "1", "4", "0", "0"\n',
    ],
)
def test_rows_as_people_save_them(tmp_path, rows):
    write_visdrone(tmp_path, rows)
    assert objects(load_detection_dataset(tmp_path)["train"]) == [("car", [5.5, 6, 7, 8], False)]


@pytest.mark.parametrize(
    "row", ["1,2,3", "1,2,x,4,1,4,0,0", "1,2,-3,4,1,4,0,0", "1,2,3,4,1,12,0,0", "nan,2,3,4,1,4,0,0"]
)
def test_a_malformed_row_is_named_by_file_and_line(tmp_path, row):
    write_visdrone(tmp_path, f"5,6,7,8,1,4,0,0\n{row}\n")
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        load_detection_dataset(tmp_path)


@pytest.mark.parametrize("rows", ["#N/A,6,7,8,1,4,0,0\n5,6,7,8,1,4,0,0", "5,6,x\n5,6,7,8,1,4,0,0", "no objects here"])
def test_a_damaged_first_row_is_not_taken_for_a_title(tmp_path, rows):
    write_visdrone(tmp_path, rows)
    with pytest.raises(InputError, match="line 1"):
        load_detection_dataset(tmp_path)


@pytest.mark.parametrize("folder", ["training_data/val", "train_test/DET-val", "training/valid", "val/test_flight"])
def test_other_folder_names_do_not_put_validation_images_into_training(tmp_path, folder):
    write_visdrone(tmp_path / folder, "5,6,7,8,1,4,0,0")
    assert list(load_detection_dataset(tmp_path)) == ["val"]


def test_edited_labels_are_never_stale(tmp_path):
    for left in (1, 2):
        write_visdrone(tmp_path, f"{left},6,7,8,1,4,0,0")
        assert objects(load_detection_dataset(tmp_path)["train"])[0][1][0] == left


def test_coco_with_sparse_ids_and_the_same_file_names_in_each_split(tmp_path):
    categories = {90: "boat", 1: "car", 5: "bus"}
    write_coco(tmp_path / "train", [[(90, [1, 2, 3, 4]), (1, [5, 5, 5, 5])], []], categories)
    write_coco(tmp_path / "valid", [[(5, [1.5, 2, 3, 4])]], categories)
    splits = load_detection_dataset(tmp_path)
    assert class_names(splits["train"]) == ["car", "bus", "boat"]
    assert objects(splits["train"]) == [("boat", [1, 2, 3, 4], False), ("car", [5, 5, 5, 5], False)]
    assert objects(splits["train"], 1) == []
    assert splits["val"][0]["image"]["path"] == str(tmp_path / "valid/0.jpg")


def test_coco_in_its_own_layout_with_crowds_and_roboflows_dummy_class(tmp_path):
    write_image(tmp_path / "val2017/a.jpg")
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": 0, "name": "things"}, {"id": 1, "name": "car", "supercategory": "things"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "iscrowd": 1, "area": 9}],
    }
    write_text(tmp_path / "annotations/instances_val2017.json", json.dumps(content))
    write_text(tmp_path / "annotations/captions_val2017.json", json.dumps({"images": [], "annotations": []}))
    dataset = load_detection_dataset(tmp_path)["val"]
    assert class_names(dataset) == ["car"]
    assert dataset[0]["objects"] == {"bbox": [[1, 2, 3, 4]], "category": [0], "area": [9], "iscrowd": [True]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"category_id": 1', '"category_id": 2', "category_id 2 is not in the file"),
        ("0.jpg", "gone.jpg", "gone.jpg is not in"),
        ("[1, 2, 3, 4]", "[1, 2, 3]", "bbox should be"),
        ('"bbox"', '"box"', "lacks the key 'bbox'"),
        ('"car"}]}', '"car"}', "not valid COCO JSON"),
        ('"width": 100', '"width": 200', "says 200x80"),
    ],
)
def test_broken_coco_is_named(tmp_path, old, new, message):
    file = write_coco(tmp_path, [[(1, [1, 2, 3, 4])]])
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_detection_dataset(tmp_path)


def test_voc_with_lists_dontcare_and_difficult(tmp_path):
    labelled = [("Person", (1, 2, 11, 22), 0), ("DontCare", (5, 5, 9, 9), 0), ("Car", (3, 3, 6, 6), 1)]
    for name in ("a", "b", "c"):
        write_image(tmp_path / f"JPEGImages/{name}.JPG")
        write_text(tmp_path / f"Annotations/{name}.xml", voc_xml(labelled))
    for split, names in {"train": "a\r\n", "val": "b\n", "trainval": "a\nb\nc"}.items():
        write_text(tmp_path / f"ImageSets/Main/{split}.txt", names)
    splits = load_detection_dataset(tmp_path)
    assert splits.num_rows == {"train": 2, "val": 1}
    assert class_names(splits["val"]) == ["Car", "Person"]
    assert objects(splits["val"]) == [("Person", [1, 2, 10, 20], False), ("Car", [3, 3, 3, 3], True)]
    assert splits["val"][0]["ignored_regions"] == [[5, 5, 4, 4]]


def test_labels_must_fit_the_image_as_a_viewer_shows_it(tmp_path):
    write_image(tmp_path / "a.jpg", (100, 80), orientation=6)
    write_text(tmp_path / "a.xml", voc_xml([("car", (1, 85, 9, 95), 0)], size=(80, 100)))
    row = load_detection_dataset(tmp_path)["train"][0]
    assert (row["width"], row["height"], row["objects"]["bbox"]) == (80, 100, [[1, 85, 8, 10]])
    write_text(tmp_path / "a.xml", voc_xml([("car", (1, 2, 9, 9), 0)], size=(100, 80)))
    with pytest.raises(InputError, match="EXIF rotation"):
        load_detection_dataset(tmp_path)


@pytest.mark.parametrize("with_attributes", [False, True])
def test_uavdt(tmp_path, with_attributes):
    for sequence in ("M0101", "M0203"):
        for frame in (1, 2, 3):
            write_image(tmp_path / f"UAV-benchmark-M/{sequence}/img{frame:06d}.jpg")
        labels = tmp_path / "UAV-benchmark-MOTD_v1.0/GT"
        write_text(labels / f"{sequence}_gt_whole.txt", "3,1,5,6,7,8,1,1,3\n1,1,1,2,3,4,1,1,1\n1,2,9,9,9,9,1,1,2\n")
        write_text(labels / f"{sequence}_gt.txt", "1,1,1,2,3,4,1,1,-1\n")
        write_text(labels / f"{sequence}_gt_ignore.txt", "3,7,10,11,12,13,1,-1,-1\n" if sequence == "M0203" else "")
    if with_attributes:
        write_text(tmp_path / "M_attr/train/M0203_attr.txt", "1,0")
        write_text(tmp_path / "M_attr/test/M0101 _attr.txt", "1,0")
    splits = load_detection_dataset(tmp_path)
    dataset = splits["train" if with_attributes else "test"]
    assert splits.num_rows == {"train": 2, "test": 2}
    assert dataset[1]["image"]["path"].endswith("M0203/img000003.jpg")
    assert objects(dataset) == [("car", [1, 2, 3, 4], False), ("truck", [9, 9, 9, 9], False)]
    assert dataset["ignored_regions"][:] == [[], [[10, 11, 12, 13]]]


def test_afo_reads_each_box_once(tmp_path):
    part = tmp_path / "PART_1/PART_1"
    for name, split, home in (
        ("a_1", "train", part),
        ("b_1", "validation", part),
        ("c_1", "test", tmp_path / "PART_2"),
    ):
        write_image(home / f"images/{name}.jpg")
        write_text(part / f"{split}.txt", f"{name}.jpg\n")
        for folder, category in (("1category", 0), ("2categories", 1), ("6categories", 5)):
            write_text(part / folder / f"{name}.txt", "" if split == "test" else f"{category} 0.5 0.25 0.25 0.125\n")
    splits = load_detection_dataset(tmp_path)
    assert splits.num_rows == {"train": 1, "val": 1, "test": 1}
    assert objects(splits["val"]) == [("kayak", [37.5, 15, 25, 10], False)]


def test_folders_that_cannot_be_read_say_why(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        load_detection_dataset(tmp_path / "absent")
    write_image(tmp_path / "a.jpg")
    with pytest.raises(InputError, match="no labels in a known format"):
        load_detection_dataset(tmp_path)
    write_text(tmp_path / "a.xml", voc_xml([("car", (1, 2, 9, 9), 0)]))
    write_image(tmp_path / "a.png")
    with pytest.raises(InputError, match="could be"):
        load_detection_dataset(tmp_path)
    write_coco(tmp_path, [[]])
    with pytest.raises(InputError, match="several formats"):
        load_detection_dataset(tmp_path)
