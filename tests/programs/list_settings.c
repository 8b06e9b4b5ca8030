/* Prints the rows of the table in docs/settings.md. */
#include "config/settings.h"

#include <stdio.h>

int main(void)
{
    for (const struct setting *setting = setting_table; setting->name; setting++) {
        struct errmsg values = {""};

        setting_describe_values(setting, &values);
        printf("| `%s` | `%s` | %s | %s |\n", setting->name, setting->initial, values.text,
               setting->help);
    }
    return 0;
}
