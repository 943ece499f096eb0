"""Series: days, rounds, sections or the frames of a movie."""
