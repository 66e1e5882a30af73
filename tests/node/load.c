/*
 * Usage: node-load MIB [stay|busy]
 * For the mock, whose kernels only take time. Makes a tensor of that size, and prints "ok".
 *   stay   then keeps it until its device fails
 *   busy   then also keeps the device busy
 */
#include <devmux.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void check(devmux_code code)
{
    if (code == DEVMUX_OK)
        return;
    printf("failed: %s\n", devmux_last_error()->message);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    int64_t bytes = argc > 1 ? strtol(argv[1], NULL, 10) << 20 : 1;
    devmux_client *client = NULL;
    devmux_device *device = NULL;
    devmux_module *module = NULL;
    devmux_kernel *kernel = NULL;
    devmux_tensor *tensor = NULL;
    setlinebuf(stdout);
    check(devmux_connect(NULL, &client));
    check(devmux_device_open(client, NULL, NULL, &device));
    check(devmux_tensor_create(device, DEVMUX_U8, DEVMUX_SHAPE(bytes), &tensor));
    check(
        devmux_module_compile(device, "kernel void lasts_20ms(global uchar *x) {}", NULL, &module));
    check(devmux_module_kernel(module, "lasts_20ms", &kernel));
    puts("ok");
    if (argc <= 2)
        return EXIT_SUCCESS;
    for (;;) {
        check(devmux_launch(kernel, DEVMUX_RANGE(1), DEVMUX_ARGS(tensor)));
        if (strcmp(argv[2], "busy") != 0)
            sleep(1);
    }
}
