"""What all of the engine uses: threads, meters, and naming the component that failed."""
