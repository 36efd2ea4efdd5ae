/* Both ends of a model, with files where the runtime would be. It needs only the C library, so it
 * builds for any board.
 *
 *     any_runtime IMAGE.ppm INPUT.bin [OUTPUT.bin...]
 *
 * writes the model's input for the image to INPUT.bin, and decodes what the runtime gave for it,
 * from one OUTPUT.bin for each of the model's outputs. In your program, pass the runtime's own buffers instead.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline.h"

static model_input_value input[MODEL_INPUT_COUNT];
static const size_t output_sizes[MODEL_OUTPUTS] = MODEL_OUTPUT_SIZES;

static void write_input(const char *path) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(input, sizeof input, 1, file) != 1 || fclose(file) != 0)
        fail(path, strerror(errno));
}

static edgecnn_tensor read_output(const char *path, size_t size) {
    void *output = malloc(size);
    FILE *file = fopen(path, "rb");
    if (!output || !file)
        fail(path, strerror(errno));
    if (fread(output, size, 1, file) != 1 || fgetc(file) != EOF)
        fail(path, "Its size is not that of this model's output.");
    fclose(file);
    return (edgecnn_tensor){output, size};
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 3 + MODEL_OUTPUTS) {
        fprintf(stderr, "Usage: any_runtime IMAGE.ppm INPUT.bin [OUTPUT.bin...]\n"
                        "This model has %d outputs.\n", MODEL_OUTPUTS);
        return 2;
    }
    const edgecnn_frame frame = read_frame(argv[1]);
    frame_to_tensor(&frame, input);
    write_input(argv[2]);
    if (argc > 3) {
        edgecnn_tensor outputs[MODEL_OUTPUTS];
        for (int i = 0; i < MODEL_OUTPUTS; i++)
            outputs[i] = read_output(argv[3 + i], output_sizes[i]);
        print_answers(&frame, outputs);
        for (int i = 0; i < MODEL_OUTPUTS; i++)
            free((void *)outputs[i].data);
    }
    free_frame(&frame);
    return 0;
}
