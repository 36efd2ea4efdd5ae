# The recorded exports that relied on a guess, by the flags that CHANGELOG.md has their users add.
# Without those they stop, and with them they answer as they did.
export-defaults: --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225 --head classifier
export-yolov8: --scale 1/255
export-raw: --scale 1/255
