mod distrust;
