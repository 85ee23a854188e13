mod ordering;
mod reading;
