/* Which setting a misspelt name was meant to be. */
#pragma once

enum { NAME_BYTES_MAX = 64 };

/* NULL unless it is close to one: most QMP_ variables belong to build scripts. */
const char *suggest_setting(const char *name);
