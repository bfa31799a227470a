/* Classifies an image with ResNet-18, from timm's or torchvision's weights as safetensors. */
#include "model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 224, STAGES = 4, BLOCKS_PER_STAGE = 2, SHOWN = 5 };

/* A convolution and its batch norm, named by `block` followed by `conv` and by `norm`. */
static tn_tensor *conv_norm(const Model *m, const tn_tensor *x, int64_t stride, const char *block,
                            const char *conv, const char *norm) {
    const tn_tensor *filters = weight(m, "%s%s.weight", block, conv);
    const int64_t padding = tn_tensor_shape(filters).values[tn_tensor_shape(filters).count - 1] / 2;
    tn_tensor **y = temporary(m);
    check(tn_conv2d(m->context, y, x, filters, NULL, TN_INTS(stride), TN_INTS(padding), TN_NO_INTS,
                    1));
    check(tn_batch_norm(m->context, y, *y, weight(m, "%s%s.running_mean", block, norm),
                        weight(m, "%s%s.running_var", block, norm),
                        weight(m, "%s%s.weight", block, norm), weight(m, "%s%s.bias", block, norm),
                        false, 0, 1e-5));
    return *y;
}

static tn_tensor *residual_block(const Model *m, const tn_tensor *x, int stage, int index) {
    const int64_t stride = stage > 1 && index == 0 ? 2 : 1;
    char block[32];
    snprintf(block, sizeof block, "layer%d.%d.", stage, index);
    tn_tensor *y = conv_norm(m, x, stride, block, "conv1", "bn1");
    check(tn_relu(m->context, &y, y));
    y = conv_norm(m, y, 1, block, "conv2", "bn2");
    check(tn_add(m->context, &y, y,
                 stride == 1 ? x : conv_norm(m, x, stride, block, "downsample.0", "downsample.1"),
                 1));
    check(tn_relu(m->context, &y, y));
    return y;
}

static tn_tensor *classify(const Model *m, const tn_tensor *images) {
    tn_tensor **pooled = temporary(m), **features = temporary(m), **logits = temporary(m);
    tn_tensor *x = conv_norm(m, images, 2, "", "conv1", "bn1");
    check(tn_relu(m->context, &x, x));
    check(tn_max_pool2d(m->context, pooled, x, TN_INTS(3), TN_INTS(2), TN_INTS(1), TN_NO_INTS,
                        false));
    x = *pooled;
    for (int stage = 1; stage <= STAGES; stage++)
        for (int index = 0; index < BLOCKS_PER_STAGE; index++)
            x = residual_block(m, x, stage, index);
    check(tn_mean(m->context, features, x, TN_INTS(2, 3), false, TN_NO_DTYPE));
    check(tn_linear(m->context, logits, *features, weight(m, "fc.weight"), weight(m, "fc.bias")));
    return *logits;
}

/* Gives 0 if there is no number. */
static int64_t read_header_number(FILE *file) {
    int c = fgetc(file);
    for (bool in_comment = false; c != EOF && (in_comment || strchr("# \t\r\n", c));
         c = fgetc(file))
        in_comment = c == '#' || (in_comment && c != '\n');
    int64_t number = 0;
    for (; c >= '0' && c <= '9' && number < 1 << 20; c = fgetc(file))
        number = 10 * number + (c - '0');
    return number;
}

/* Reads a binary PPM's pixels as uint8 [1, height, width, 3]. */
static tn_tensor *read_ppm(const Model *m, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) die("cannot open %s", path);
    char magic[3] = "";
    const bool is_ppm = fgets(magic, sizeof magic, file) && strcmp(magic, "P6") == 0;
    const int64_t width = read_header_number(file), height = read_header_number(file);
    if (!is_ppm || width == 0 || height == 0 || read_header_number(file) != 255)
        die("%s is not an 8-bit binary PPM; make one with: convert photo.jpg -depth 8 photo.ppm",
            path);
    tn_tensor **pixels = temporary(m);
    check(tn_empty(NULL, pixels, TN_INTS(1, height, width, 3), TN_UINT8, tn_cpu()));
    if (fread(tn_tensor_data(*pixels), 3 * (size_t)width, (size_t)height, file) != (size_t)height)
        die("%s is cut short", path);
    fclose(file);
    return *pixels;
}

static tn_tensor *per_channel(const Model *m, float red, float green, float blue) {
    tn_tensor **values = temporary(m);
    check(tn_from_host(m->context, values, (float[]){red, green, blue}, TN_INTS(3, 1, 1),
                       TN_FLOAT32, m->device));
    return *values;
}

/* Resizes the centre crop to the network's input size, and normalises it by ImageNet's mean and
 * standard deviation. The caller releases the result. */
static tn_tensor *prepare(const Model *m, tn_tensor *pixels) {
    const int64_t height = tn_tensor_shape(pixels).values[1],
                  width = tn_tensor_shape(pixels).values[2];
    const int64_t side = height < width ? height : width,
                  corner = (height - side) / 2 * width + (width - side) / 2;
    tn_tensor **square = temporary(m), **floats = temporary(m), **image = temporary(m);
    check(tn_as_strided(square, pixels, TN_INTS(1, 3, side, side), TN_INTS(0, 1, 3 * width, 3),
                        3 * corner));
    check(tn_empty(m->context, floats, tn_tensor_shape(*square), TN_FLOAT32, m->device));
    check(tn_copy(m->context, *floats, *square));
    check(tn_adaptive_avg_pool2d(m->context, image, *floats, TN_INTS(SIDE)));
    check(tn_sub(m->context, image, *image, per_channel(m, 0.485F, 0.456F, 0.406F), 255));
    check(tn_div(m->context, image, *image,
                 per_channel(m, 0.229F * 255, 0.224F * 255, 0.225F * 255)));
    tn_tensor *converted = NULL;
    check(tn_to(m->context, &converted, *image, tn_tensor_dtype(weight(m, "conv1.weight"))));
    return converted;
}

static void print_likeliest(const Model *m, const tn_tensor *logits) {
    const int64_t shown = tn_tensor_numel(logits) < SHOWN ? tn_tensor_numel(logits) : SHOWN;
    tn_tensor **softmax = temporary(m), **best = temporary(m), **indices = temporary(m);
    check(tn_softmax(m->context, softmax, logits, 1, TN_FLOAT32));
    check(tn_topk(m->context, best, indices, *softmax, shown, 1, true, true));
    double chances[SHOWN];
    int32_t classes[SHOWN];
    check(tn_to_host(m->context, chances, sizeof chances, *best, TN_FLOAT64));
    check(tn_to_host(m->context, classes, sizeof classes, *indices, TN_INT32));
    for (int rank = 0; rank < shown; rank++)
        printf("ImageNet class %3d  %5.1f%%\n", classes[rank], 100 * chances[rank]);
}

typedef struct Pass {
    const Model *model;
    const tn_tensor *image;
    tn_graph *graph;
} Pass;

static void run_pass(void *state) {
    const Pass *pass = state;
    if (pass->graph)
        check(tn_graph_launch(pass->model->context, pass->graph));
    else
        classify(pass->model, pass->image);
    tn_scope_clear(pass->model->temporaries);
}

/* Kernels this small are bound by launch overhead, so on a GPU each pass replays one graph. */
static void time_network(const Model *m, const tn_tensor *image) {
    Pass pass = {m, image, NULL};
    tn_scope_clear(m->temporaries);
    if (m->device.type == TN_DEVICE_CUDA) {
        check(tn_graph_begin(m->context, m->device));
        classify(m, image);
        check(tn_graph_end(m->context, &pass.graph));
    }
    time_passes(m, run_pass, &pass, 1, "an image");
    tn_graph_release(pass.graph);
}

int main(int count, char **arguments) {
    Model model = model_open(count, arguments, NULL, 0, "resnet18 WEIGHTS.safetensors IMAGE.ppm");
    if (model.word_count != 1) die("expected one image, not %d", model.word_count);
    tn_tensor *image = prepare(&model, read_ppm(&model, model.words[0]));
    const tn_tensor *logits = classify(&model, image);
    print_likeliest(&model, logits);
    save_logits(&model, logits);
    if (model.timed_passes) time_network(&model, image);
    tn_tensor_release(image);
    model_close(&model);
    return EXIT_SUCCESS;
}
