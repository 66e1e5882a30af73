/* Reservations, and the commands that wait for one. Their bytes are counted in the ledgers. */
#pragma once

#include "daemon/supervisor/state/node.h"
#include "proto/model/budget.h"

/* A command's, or with no command in its holder one that the policy makes, on one device. */
struct reservation {
    struct reservation *prev, *next; /* an inner one comes after the one around it */
    struct journal_item item;        /* of a command's; the policy makes the others again */
    struct holder holder;
    uint64_t outer; /* the command whose reservation it lies within, or 0 */
    struct node_device *device;
    uint64_t bytes;
    char domain[sizeof(((struct allowance *)NULL)->domain)];
    struct budgets budgets; /* the command's own is the last */
    pid_t pid;
    uid_t uid;
    char name[MAX_NAME + 1];
    Devmux__Priority priority;
};

/* What a job has asked for and not been given. */
struct reservation_wish {
    struct reservation wanted; /* without a device, and so without bytes */
    struct portion size;
    uint64_t arrival;      /* from the node's ids */
    uint64_t call;         /* 0 between a reply that gave its place and the next call */
    Devmux__Priority rank; /* its class, within the policy and after `devctl set` */
    uint32_t place, told_place;
    bool waits;
    size_t device_count;
    struct node_device *devices[]; /* any of which would do */
};

/* For a user's own reservation, give its `device`. NULL if there is none. */
struct reservation *reservation_find(const struct node *node, struct holder holder,
                                     const struct physical_device *device);

/* The innermost that one of the user's budgets has, or NULL. */
struct reservation *reservation_of_budgets(const struct node *node, principal_id user,
                                           const struct budgets *budgets);

/* The one that it lies within: a command's or its user's. NULL if there is none. */
struct reservation *reservation_around(const struct node *node, const struct reservation *inner);

/* Both borrow their texts. */
Devmux__Reservation reservation_describe(const struct reservation *reservation);
Devmux__Reservation reservation_wish_describe(const struct reservation_wish *wish);

/* Without its device. */
void reservation_archive(struct archive *archive, struct reservation *reservation);

/* `*wish` may be NULL. */
void reservation_wish_archive(struct archive *archive, struct reservation_wish **wish);
