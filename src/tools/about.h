/* How every tool answers --help and --version. */
#pragma once

#define VERSION_AFTER_NAME " " RELEASE_TEXT " (QMP API " API_VERSION_TEXT ")\n"

/*
 * For a tool that a launcher may start many times: only the first rank prints. They need no library
 * that has started, so there is help even where none can. Both return the exit status.
 */
int about_print_help(const char *text);
int about_print_version(const char *tool);
