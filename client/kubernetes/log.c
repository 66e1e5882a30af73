/* The plugin's log, on standard error. */
#include "client/kubernetes/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/text.h"

void log_line(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_clean(line, TEXT_ONE_LINE);
    fprintf(stderr, "devmux-kubernetes: %s\n", line);
}

void log_complaint(struct complaint *complaint, const char *what, const struct status *failure)
{
    if (failure && strcmp(failure->message, complaint->last.message) != 0)
        log_line("cannot %s: %s", what, failure->message);
    else if (!failure && *complaint->last.message)
        log_line("can %s again", what);
    complaint->last = failure ? *failure : (struct status){0};
}
