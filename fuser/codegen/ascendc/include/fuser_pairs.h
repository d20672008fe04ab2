// The two vector cores of one AI core, as a cluster. Only a __mix__ kernel has flags between them.
#ifndef FUSER_PAIRS_H
#define FUSER_PAIRS_H

#include "fuser_scalars.h"

namespace fuser {

// After this, a core may load what the other had stored before it.
FUSER_INLINE void meet() {
  constexpr uint8_t kBetweenVectorCores = 1;
  constexpr uint16_t kFlag = 0;
  AscendC::CrossCoreSetFlag<kBetweenVectorCores, PIPE_MTE3>(kFlag);
  AscendC::CrossCoreWaitFlag(kFlag);
}

}  // namespace fuser

#endif
