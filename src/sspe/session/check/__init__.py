"""`sspe check`: did an edit break anything, and can it be mended?"""
