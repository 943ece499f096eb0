"""The benchmarks of the default method run, on tiny inputs."""

from benchmarks import accuracy, exports, landmarks, speed


def test_the_speed_table(capsys):
    speed.main(["--tiny", "--only", "masks", "images", "starting"])
    printed = capsys.readouterr().out
    assert all(work in printed for work in ("unknown pose", "1024x1024 images", "--help", "floor_seconds"))


def test_the_table_of_exports(capsys):
    exports.main(["--only", "points", "--counts", "60", "--patience", "1e-9"])
    assert "geojson-a" in capsys.readouterr().out


def test_the_accuracy_table(capsys):
    accuracy.main(["--tiny"])
    assert "ours, no mergers" in capsys.readouterr().out


def test_the_landmarks_table():
    errors = landmarks.errors(bend=4, clicks=4, seed=0, side=200)
    assert errors["ours, regions"] < 1 < errors["thin-plate spline"]
