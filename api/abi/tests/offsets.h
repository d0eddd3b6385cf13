#ifndef FERRITE_TESTS_OFFSETS_H_
#define FERRITE_TESTS_OFFSETS_H_

#include <stddef.h>

/* Fails to compile as C99 unless a field has this offset and size on a 64-bit target. */
#define FIELD(type, field, offset, size)  \
  typedef char type##_##field##_has_moved \
      [offsetof(type, field) == (offset) && sizeof(((type*)0)->field) == (size) ? 1 : -1]

#endif /* FERRITE_TESTS_OFFSETS_H_ */
