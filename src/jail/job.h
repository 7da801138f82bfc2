/*
 * Makes the supervisor stand in for the command, as if it had been executed in its place: it
 * passes signals on, stops when the command stops, and ends as the command ended.
 */
#pragma once

#include "io/loop.h"
#include "jail/jail.h"

struct job {
    struct jail *jail;
    int signals;
    int terminal;        /* the controlling terminal, or -1 */
    bool own_group;      /* the sandbox is a process group apart, and is lent the terminal */
    bool was_foreground; /* when the command started */
    struct watch signal_watch, link_watch;
    loop_callback *on_end;
    void *context;
    bool ended;
    int status; /* as from waitpid() */
};

/* Call just before jail_launch(). `on_end` runs when nothing is left inside. */
void job_start(struct job *job, struct jail *jail, loop_callback *on_end, void *context);
void job_stop(struct job *job);

/* Returns the exit status for a wait status, or does not return: it dies of the same signal. */
int job_mirror_end(int status);
