/* What the plugin asks of the daemon. Each call blocks the loop, for a limited time. */
#pragma once

#include <jansson.h>

#include "client/kubernetes/offer.h"
#include "client/support/answer.h"

struct node {
    const char *socket; /* or NULL */
    struct offer_settings settings;
    struct offer offer; /* the last that could be made */

    struct answer surveyed, loads; /* the devices, as they were when their loads were fetched */
};

/*
 * Brings the offer up to date, and says whether the kubelet needs to be told. After a failure every
 * device is unhealthy.
 */
bool node_survey(struct node *node, bool *has_changed, struct status *status);

/* `units` is a set of their ids. It binds the socket, in place of a dead one. */
bool node_add_grant(struct node *node, const char *name, const char *socket, json_t *units,
                    struct status *status);

/* CODE_NOT_FOUND if there is none. */
bool node_remove_grant(struct node *node, const char *name, struct status *status);

/* An object with each grant's number of jobs under its name, of those with a socket in `root`. */
json_t *node_list_grants(struct node *node, const char *root, struct status *status);
