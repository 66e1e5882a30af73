/*
 * Keeping PoCL's threads awake between kernels. One that finds no work sleeps at once, so in a
 * chain of kernels most of them are put to sleep and woken for each, which came to a tenth of a
 * training step. PoCL has no setting for that, so its CPU driver is given a wait that spins first.
 */
#pragma once

#include <stdbool.h>

/* Once the driver is loaded. False if it is not there to change, which only costs time. */
bool wakeful_threads_start(void);
