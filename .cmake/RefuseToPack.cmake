# Runs in place of packing a build whose kernels are for the cards of one machine.
message(FATAL_ERROR "This build has kernels only for the cards in TRAINER_CARDS, which "
  "launch/quickstart.sh and launch/test.sh set. Run launch/build.sh first, to build for every card.")
