#!/usr/bin/env bash
# The example trains on a made-up data set, resumes, classifies with what it saved, and names each damaged file.
# shellcheck source=tests/programs/data.sh
source "$(dirname "$0")/data.sh"
# shellcheck source=tests/programs/expect.sh
source "$(dirname "$0")/expect.sh"

fresh_data
mkdir start
cat >start/config.json <<'END'
{"architecture": "resnet18", "num_classes": 3, "pretrained_cfg": {"input_size": [3, 16, 16], "interpolation": "bicubic",
 "crop_pct": 0.9, "mean": [0.5, 0.5, 0.5], "std": [0.25, 0.25, 0.25]}}
END

# ---- Training. The last checkpoint is of the second step of three. ----

training=(train start --scratch --data data --device cpu --size 4 --limit 2 --epochs 3 --save-every 2)
expect 0 '^test accuracy ' "${training[@]}" --output tuned
awk '/^epoch 1/ {first = $6} /^epoch 3/ {last = $6} END {exit !(0 < last && last < first)}' output
mv tuned/model.safetensors unbroken
expect 0 '^test accuracy ' "${training[@]}" --output tuned --resume
grep --quiet 'from step 2$' output
cmp unbroken tuned/model.safetensors

expect 1 'tuned holds a checkpoint' "${training[@]}" --output tuned
expect 1 'had another --epochs, --size' "${training[@]}" --output tuned --resume --size 5
expect 1 'start holds another model' "${training[@]}" --output start
expect 1 'resume needs the --output' "${training[@]}" --resume

# ---- Classifying. The images are plain, of 12 by 8 pixels: RGBA, one bit and grey. ----

base64 --decode >white.png <<'END'
iVBORw0KGgoAAAANSUhEUgAAAAwAAAAICAYAAADN5B7xAAAAGElEQVR42mP8//8/OwMJgImBRDCqgRgAAKYOAxRPfz5MAAAAAElFTkSuQmCC
END
base64 --decode >black.png <<'END'
iVBORw0KGgoAAAANSUhEUgAAAAwAAAAIAQAAAADlnyNcAAAAC0lEQVR42mNgwA4AABgAAUbbswsAAAAASUVORK5CYII=
END
base64 --decode >white.jpg <<'END'
/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB
AQH/wAALCAAIAAwBAREA/8QAFQABAQAAAAAAAAAAAAAAAAAAAAr/xAAUEAEAAAAAAAAAAAAAAAAAAAAA/9oACAEBAAA/AL+B/9k=
END

# usage: logits IMAGE [OPTION...]
logits() {
    expect 0 '^ *[0-9.]+%  logit ' classify tuned "$@" --device cpu --top 10
    grep --only-matching '^.*class [0-9]' output >"$1.logits"
}

logits black.png
grep --quiet 'class 9  Ankle boot$' output
logits white.png
differs black.png.logits white.png.logits
printf 'name %d\r\n' {0..9} >names
logits white.jpg --labels names
grep --quiet 'class 9  name 9$' output
cmp white.png.logits white.jpg.logits

expect 1 'names has 10 names, but the model has 3' classify start white.png --labels names
expect 1 'start.*model\.safetensors' classify start white.png
expect 1 'cannot read absent: No such file' classify tuned absent
expect 1 'names is not a JPEG or PNG' classify tuned names
head --bytes 50 white.png >cut.png
expect 1 'cut.png: .* cut off' classify tuned cut.png
head --bytes -4 white.jpg >cut.jpg
expect 1 'cut.jpg: .*Premature end' classify tuned cut.jpg
overwrite white.png 17 01
expect 1 'white.png: .*CRC error' classify tuned white.png
overwrite white.jpg 94 F000F000
expect 1 'white.jpg: 61440 by 61440 is over the limit' classify tuned white.jpg

sed --in-place 's/bicubic/nearest/' start/config.json
expect 1 'config.json: "interpolation" must be' classify start black.png
sed --in-place 's/resnet18/resnet50/' start/config.json
expect 1 'config.json: "architecture" must be' classify start black.png
expect 1 "expected a model's folder and an image" classify tuned
expect 0 '^  --device ' train --help
