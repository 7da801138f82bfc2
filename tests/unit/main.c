/* Runs each file's tests as a group. An argument, such as '*mask*', picks tests by name. */
#include <stdlib.h>

#include "unit.h"

static struct arena arena;
static VECTOR(struct unit_test) tests;

void unit_register(struct unit_test test)
{
    *VECTOR_ADD(&arena, &tests) = test;
}

static int compare_places(const void *a, const void *b)
{
    const struct unit_test *one = a, *other = b;
    int order = strcmp(one->file, other->file);
    return order ? order : one->line - other->line;
}

static bool group_passes(const char *file)
{
    VECTOR(struct CMUnitTest) group = {0};
    VECTOR_EACH (test, &tests)
        if (strcmp(test->file, file) == 0)
            *VECTOR_ADD(&arena, &group) = (struct CMUnitTest){.name = test->name,
                                                              .test_func = unit_run,
                                                              .teardown_func = unit_clean_up,
                                                              .initial_state = test};
    print_message("%s\n", file);
    return _cmocka_run_group_tests(file, group.items, group.count, NULL, NULL) == 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    qsort(tests.items, tests.count, sizeof *tests.items, compare_places);

    unsigned failed = 0;
    VECTOR_EACH (test, &tests)
        if (test == tests.items || strcmp(test->file, test[-1].file) != 0)
            failed += !group_passes(test->file);
    if (failed)
        print_error("Files with failed tests: %u\n", failed);
    arena_free(&arena);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
