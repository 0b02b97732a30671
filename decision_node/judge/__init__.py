"""A vision-language model that labels recordings before people do."""
