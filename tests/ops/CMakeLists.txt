# Both programs run on the device that TN_TEST_DEVICE names.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS table/*.c rows/*.c functions/*.c)
tn_add_test(ops SOURCES ${sources} differences.c promotion.c random.c strides.c)
file(GLOB sources CONFIGURE_DEPENDS traps/*.c)
tn_add_test(traps SOURCES ${sources})
