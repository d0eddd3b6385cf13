#include "api/abi/ferrite_provider.h"

const ferrite_provider* ferrite_provider_entry(const ferrite_host* host) {
  (void)host;
  return NULL;
}
