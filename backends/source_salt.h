/*
 * A driver that keeps code by the source's text would overlook the files that it reads, and a
 * random comment makes it miss. One that goes by the preprocessed text, as PoCL does, still hits
 * where it may.
 */
#pragma once

#include "proto/wire/message.h"

/* The code is from malloc. */
void source_add_salt(ProtobufCBinaryData *code);
bool source_is_salted(const Devmux__Source *source);
