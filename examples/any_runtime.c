/* Both ends of a model, with files where the runtime would be. It needs only the C library, so it
 * builds for any board.
 *
 *     any_runtime IMAGE.ppm INPUT.bin [OUTPUT.bin]
 *
 * writes the model's input for the image to INPUT.bin, and decodes OUTPUT.bin, which holds what the
 * runtime gave for it. In your program, pass the runtime's own buffers instead.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "pipeline.h"

static model_input_value input[MODEL_INPUT_COUNT];
static model_output_0_value output[MODEL_OUTPUT_0_COUNT];

static void write_input(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(input, sizeof input, 1, file) != 1 || fclose(file) != 0)
        fail(path, strerror(errno));
}

static void read_output(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        fail(path, strerror(errno));
    if (fread(output, sizeof output, 1, file) != 1 || fgetc(file) != EOF)
        fail(path, "Its size is not that of this model's output.");
    fclose(file);
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4) {
        fputs("Usage: any_runtime IMAGE.ppm INPUT.bin [OUTPUT.bin]\n", stderr);
        return 2;
    }
    const edgecnn_frame frame = read_frame(argv[1]);
    frame_to_tensor(&frame, input);
    write_input(argv[2]);
    if (argc == 4) {
        read_output(argv[3]);
        print_answers(&frame, output);
    }
    free_frame(&frame);
    return 0;
}
